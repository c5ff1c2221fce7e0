// `snug ir`: prints the graph or the program as the pipeline goes by.
#include "cli/report/dump.h"

#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "ir/print.h"

typedef struct Dumper {
  Context *context;
  const Pass *wanted; // Null for every pass.
  const char *format;
  const char *previous;
} Dumper;

static bool is_fused(const Module *module) {
  return module->functions.count > 0 && module->functions.items[0]->fusion;
}

const char *dump_as_text(Module *module, const Program *program) {
  Text text = text_new(module->context);
  if (program) {
    print_program(&text, program);
  } else {
    print_module(&text, module);
    if (is_fused(module)) {
      print_groups(&text, module);
    }
  }
  return text_string(&text);
}

static const char *dump_text(const Dumper *dumper, Module *module, const Program *program) {
  if (strcmp(dumper->format, "text") == 0) {
    return dump_as_text(module, program);
  }
  Text text = text_new(dumper->context);
  (strcmp(dumper->format, "dot") == 0 ? print_module_dot : print_module_json)(&text, module);
  return text_string(&text);
}

static void dump_if_changed(Dumper *dumper, const char *heading, const char *text) {
  if (strcmp(text, dumper->previous) != 0) {
    printf("%s# ======== %s ========\n\n%s", *dumper->previous ? "\n" : "", heading, text);
    dumper->previous = text;
  }
}

static void observe(void *data, const Pass *pass, Module *module, const Program *program) {
  Dumper *dumper = data;
  if (!dumper->wanted) {
    dump_if_changed(dumper, string_format(dumper->context, "after %s", pass->name),
                    dump_text(dumper, module, program));
  } else if (pass == dumper->wanted) {
    fputs(dump_text(dumper, module, program), stdout);
  }
}

static void list_passes(void) {
  for (const Pass *pass = all_passes; pass->name; pass++) {
    printf("%-12s%s%s\n", pass->name, pass->description, pass->skip ? "" : " (always runs)");
  }
}

void command_ir(Session *session, const SnugArguments *arguments) {
  if (arguments->list_passes) {
    list_passes();
    return;
  }
  Dumper dumper = {session->context, NULL, arguments->format ? arguments->format : "text", ""};
  const char *after = arguments->after ? arguments->after : "simplify";
  if (strcmp(after, "all") != 0) {
    dumper.wanted = pass_named(session->context, after);
  } else if (strcmp(dumper.format, "text") != 0) {
    fail_with(session->context, STATUS_BAD_USAGE,
              "--format %s shows one graph, so --after must name one pass", dumper.format);
  }
  session_load(session, LOAD_TO_PLAN);
  session_fit_context(session);
  if (!dumper.wanted) {
    dump_if_changed(&dumper, "source", dump_text(&dumper, session->model.module, NULL));
  }
  PipelineOptions options = session->pipeline;
  options.observe = observe;
  options.observer_data = &dumper;
  if (dumper.wanted && !options.has_budget) {
    options.last_pass = dumper.wanted->name;
    pipeline_run(session->model.module, &options);
  } else {
    session_plan(session, &options); // Only the whole pipeline knows whether a budget is met.
  }
}
