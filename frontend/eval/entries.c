// Lists the model's entries, and compiles those that are wanted: their bodies and what they write.
#include <string.h>

#include "frontend/eval/declarations.h"
#include "frontend/eval/evaluate.h"
#include "frontend/eval/ports.h"
#include "frontend/tensors/tensors.h"

typedef Vector(PendingEntry) Entries;

static bool is_family(const Syntax *entry) {
  return entry->first && entry->first->first;
}

static void add_writes(Evaluator *evaluator, PendingEntry *entry, const ControlRegion *region) {
  FOR_EACH (change, region->changes) {
    Objects leaves = tree_leaves(evaluator->budget, change->after);
    FOR_EACH (leaf, leaves) {
      Global *global = change->variable->globals[leaf_at];
      const Node *node = leaf.value->node;
      if (!node || node->op != &op_global || node->attributes->global != global) {
        global->is_mutable = true;
        PUSH(evaluator->context, evaluator->builder->function->writes, global);
        PUSH(evaluator->context, entry->results, tensor_of(evaluator, leaf));
      }
    }
  }
}

static Function *evaluate_entry(Evaluator *evaluator, PendingEntry *entry) {
  const Syntax *syntax = entry->syntax;
  Builder *builder =
      builder_new(evaluator->model.module, FUNCTION_ENTRY, entry->name, &syntax->location);
  Builder *scratch = evaluator_switch(evaluator, builder);
  evaluator->draws = (Draws){string_format(evaluator->context, "entry %s", entry->name), 0};
  evaluator->input_sizes = (Map){0};
  Scope *outer = scope_open(evaluator, evaluator->scope);
  const ControlRegion *region = region_enter(evaluator, NULL);
  if (is_family(syntax)) {
    declare_pattern(evaluator, syntax->first->first, entry->member);
  }
  const Port *outputs = output_ports(evaluator, syntax);
  declare_inputs(evaluator, syntax);
  add_outputs(evaluator, entry, outputs, execute_statements(evaluator, syntax->third, true));
  region_leave(evaluator);
  scope_close(evaluator, outer);
  add_writes(evaluator, entry, region);
  Function *function = builder_finish(builder, entry->results.items, entry->results.count);
  const Location *location = NULL;
  const Symbol *symbol = unknown_size(evaluator->context, function, &location);
  if (symbol) {
    fail_at(evaluator->context, location,
            "no input of `%s` has the dimension %s, so its value is not known here", entry->name,
            symbol->name);
  }
  evaluator_switch(evaluator, scratch);
  return function;
}

// What the rest of an entry requires may show that an axis never stretches; see stretch.c.
static void compile_entry(Evaluator *evaluator, PendingEntry entry) {
  enum { MOST_EVALUATIONS = 4 };
  Function *function = NULL;
  evaluator->broadcasts = (Map){0};
  for (int i = 0; i < MOST_EVALUATIONS && (i == 0 || evaluator->has_narrowed_broadcast); i++) {
    PendingEntry pending = entry;
    evaluator->has_narrowed_broadcast = false;
    function = evaluate_entry(evaluator, &pending);
  }
  PUSH(evaluator->context, evaluator->model.module->functions, function);
}

static void list_family(Evaluator *evaluator, const Syntax *syntax, Entries *entries) {
  Object members = evaluate(evaluator, syntax->first->second);
  evaluator_locate(evaluator, syntax->first);
  members = iterable_of(evaluator, members);
  for (int i = 0; i < count_of(members); i++) {
    Object member = item_at(members, i);
    if (member.kind != OBJECT_STRING && member.kind != OBJECT_INTEGER) {
      FAIL(evaluator, "entries are named by strings or integers, not by %s",
           describe(evaluator, member));
    }
    const char *name = string_format(evaluator->context, "%s_%s", syntax->text,
                                     object_text(evaluator->budget, member));
    budget_reserve(evaluator->budget,
                   sizeof(Builder) + sizeof(Function) + 4 * sizeof(PendingEntry));
    PUSH(evaluator->context, *entries,
         (PendingEntry){.syntax = syntax, .name = name, .member = member});
  }
}

// Whether it has no `if`, or one that holds.
static bool is_present(Evaluator *evaluator, const Syntax *entry) {
  const Syntax *condition = entry->first ? entry->first->third : NULL;
  if (!condition) {
    return true;
  }
  Object holds = evaluate(evaluator, condition);
  evaluator_locate(evaluator, condition);
  return unwrap_bool(evaluator, holds, "the condition of an entry");
}

static Entries list_entries(Evaluator *evaluator) {
  Entries entries = {0};
  FOR_EACH (syntax, evaluator->loader->model->items) {
    if (syntax->kind != SYNTAX_ENTRY || !is_present(evaluator, syntax)) {
      continue;
    }
    if (is_family(syntax)) {
      list_family(evaluator, syntax, &entries);
    } else {
      PUSH(evaluator->context, entries, (PendingEntry){.syntax = syntax, .name = syntax->text});
    }
  }
  Map taken = {0};
  FOR_EACH (entry, entries) {
    if (map_get_string(&taken, entry.name)) {
      fail_at(evaluator->context, &entry.syntax->location, "two entries are named `%s`",
              entry.name);
    }
    map_put_string(evaluator->context, &taken, entry.name, entry.name);
  }
  return entries;
}

// The name of a family stands for all its members.
static bool answers_to(PendingEntry entry, const char *name) {
  return strcmp(entry.name, name) == 0 || strcmp(entry.syntax->text, name) == 0;
}

static void check_exists(Evaluator *evaluator, Entries entries, const char *name) {
  Text names = text_new(evaluator->context);
  FOR_EACH (entry, entries) {
    if (answers_to(entry, name)) {
      return;
    }
    text_format(&names, "%s`%s`", entry_at ? ", " : "", entry.name);
  }
  fail_with(evaluator->context, STATUS_BAD_USAGE, "the model has no entry `%s`; it has %s", name,
            entries.count ? text_string(&names) : "none");
}

void compile_entries(Evaluator *evaluator) {
  Entries entries = list_entries(evaluator);
  FOR_EACH (name, evaluator->options->entries) {
    check_exists(evaluator, entries, name);
  }
  FOR_EACH (entry, entries) {
    bool is_wanted = evaluator->options->entries.count == 0;
    FOR_EACH (name, evaluator->options->entries) {
      is_wanted |= answers_to(entry, name);
    }
    if (is_wanted) {
      compile_entry(evaluator, entry);
    }
  }
}
