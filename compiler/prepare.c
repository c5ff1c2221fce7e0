// Builds a module in which each initializer is an entry, and each global that it reads is an input.
// That module has no globals, so it compiles like any other and has no constants to compute itself.
#include "compiler/prepare.h"

#include "compiler/emit.h"
#include "ir/rewrite.h"

// A function reads a global by one node, in its body, so the inputs come in the order of first use.
static void read_as_input(Rewriter *rewriter, const Node *node) {
  if (node->op != &op_global) {
    rewrite_copy(rewriter, node);
    return;
  }
  const Global *global = node->attributes->global;
  if (global->layout.width != 0) {
    fail_internal(rewriter->builder->context, "an initializer reads '%s', which is packed",
                  global->name);
  }
  rewrite_set(rewriter, node->results[0],
              builder_parameter(rewriter->builder, global->type, global->name));
}

static Function *initializer_as_entry(Module *module, const Global *global) {
  Context *context = module->context;
  Function *entry =
      rewrite_function(module, global->initializer, (Rewriter){.node = read_as_input});
  *entry = (Function){
      .kind = FUNCTION_ENTRY,
      .name = string_format(context, "constant_%d", module->functions.count),
      .location = entry->location,
      .body = entry->body,
      .value_count = entry->value_count,
      .node_count = entry->node_count,
  };
  PUSH(context, entry->output_names, "result");
  return entry;
}

const Library *prepare_compile(Session *session, const Module *module, Globals globals) {
  Context *context = session->context;
  const CCompiler *compiler = compiler_for_host(session_any_compiler(session));
  Module *host = NEW(context, Module);
  *host = (Module){.context = context, .dims = module->dims};
  FOR_EACH (global, globals) {
    PUSH(context, host->functions, initializer_as_entry(host, global));
  }
  PipelineOptions options = {.target = target_for_cpu(context, "native")};
  options.target.gemm = GEMM_BUILTIN;
  options.target.keep_subnormals = session->options.keep_subnormals;
  PUSH(context, options.disabled, "hoist");
  return library_load(
      session, compiler,
      package_emit(session, pipeline_run(host, &options).program, "prepare", (Strings){0}, NULL));
}
