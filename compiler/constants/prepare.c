// Gathers the entries that prepare constants, and takes them through the usual pipeline.
#include "compiler/constants/prepare.h"

#include "compiler/emit.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

Preparation preparation_new(const Module *source) {
  Module *module = NEW(source->context, Module);
  *module = (Module){.context = source->context, .dims = source->dims};
  return (Preparation){.module = module};
}

// For an entry without blocks.
static Text entry_key(Context *context, const Function *entry) {
  Text key = text_new(context);
  FOR_EACH (input, entry->body->parameters) {
    text_format(&key, "%d %s,", input->id, type_text(context, input->type));
  }
  FOR_EACH (node, entry->body->nodes) {
    node_append_key(&key, node);
    for (int i = 0; i < node->operand_count; i++) {
      text_format(&key, "%d,", node->inputs[i]->id);
    }
  }
  text_format(&key, "=%d", entry->body->results.items[0]->id);
  return key;
}

static PieceMaker add_maker(Preparation *preparation, Function *entry,
                            const Rearrangement *rearrangement) {
  Module *module = preparation->module;
  int64_t bytes = value_bytes(entry->body->results.items[0]);
  FOR_EACH (input, entry->body->parameters) {
    bytes = size_add(bytes, value_bytes(input));
  }
  preparation->port_bytes = size_max(preparation->port_bytes, bytes);
  if (!rearrangement) {
    PUSH(module->context, module->functions, entry);
  }
  return (PieceMaker){rearrangement, module->functions.count - 1};
}

PieceMaker preparation_add(Preparation *preparation, const Global *global, Cut cut, int64_t units) {
  Module *module = preparation->module;
  Context *context = module->context;
  Function *entry = cut_entry(module, global, cut, units);
  if (!initializer_is_plain(context, global)) {
    return add_maker(preparation, entry, NULL);
  }
  Text key = entry_key(context, entry);
  PieceMaker *maker = map_get_bytes(&preparation->by_key, key.bytes, key.length);
  if (!maker) {
    maker = NEW(context, PieceMaker);
    *maker = add_maker(preparation, entry, rearrangement_of(module, entry, global->layout));
    map_put_bytes(context, &preparation->by_key, key.bytes, key.length, maker);
  }
  return *maker;
}

const Library *preparation_compile(Session *session, const Preparation *preparation) {
  Context *context = session->context;
  const CCompiler *compiler = compiler_for_host(session_any_compiler(session));
  PipelineOptions options = {.target = target_for_cpu(context, "native")};
  options.target.gemm = GEMM_BUILTIN;
  options.target.keep_subnormals = session->options.keep_subnormals;
  PUSH(context, options.disabled, "hoist");
  const Program *program = pipeline_run(preparation->module, &options).program;
  return library_open(session, compiler,
                      package_emit(session, program, "prepare", (Strings){0}, NULL));
}
