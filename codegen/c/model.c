// Writes the constant tables of runtime/core/model.h.
#include <inttypes.h>

#include "codegen/c/emitter.h"
#include "ir/ops/op.h"
#include "support/sizes.h"

static int size_number(const Function *function, const Symbol *symbol) {
  for (int i = 0; function && i < function->sizes.count; i++) {
    if (function->sizes.items[i] == symbol) {
      return i;
    }
  }
  return -1;
}

static const char *axis_info(Context *context, const Function *function, const Dim *dim) {
  const Symbol *symbol = dim->symbols.count == 1 ? dim->symbols.items[0] : NULL;
  const Dim *scale = symbol ? dim_coefficient(dim, symbol) : NULL;
  return string_format(context, "{%s, %" PRId64 ", %d, %" PRId64 ", %" PRId64 "}",
                       c_string(context, dim_text(dim)), size_max(dim->high, 0),
                       scale ? size_number(function, symbol) : -1, scale ? scale->constant : 0,
                       dim->constant);
}

static const char *tensor_info(const Emitter *emitter, const Function *function,
                               const Buffer *buffer, int64_t index_limit) {
  Context *context = emitter->context;
  Shape shape = buffer->type.shape;
  Text axes = text_new(context);
  text_append(&axes, shape.rank ? "(const SnugAxisInfo[]){" : "0");
  for (int i = 0; i < shape.rank; i++) {
    text_format(&axes, "%s%s", axis_info(context, function, shape.dims[i]),
                i + 1 < shape.rank ? ", " : "}");
  }
  return string_format(context, "{%s, %s, %d, %s, %" PRId64 ", %" PRId64 "}",
                       c_string(context, buffer->name),
                       c_element_constant(context, buffer->type.element), shape.rank,
                       text_string(&axes), buffer->bytes, index_limit);
}

// For each value's id: the shortest axis that its elements are used to index, directly or after
// being moved. 0 if there is none.
static void find_index_limits(const Block *block, int64_t *limits) {
  for (int at = block->nodes.count - 1; at >= 0; at--) {
    const Node *node = block->nodes.items[at];
    for (int i = 0; i < node->block_count; i++) {
      find_index_limits(node->blocks[i], limits);
    }
    OpClass class = node->op->class;
    bool passes_on = class == CLASS_VIEW || class == CLASS_REQUIRE || class == CLASS_CONCAT ||
                     class == CLASS_GATHER || node->op == &op_cast || node->op == &op_copy;
    int64_t limit = passes_on ? limits[node->results[0]->id] : 0;
    limit = class == CLASS_CHECK_INDEX ? size_max(node->attributes->dim->low, 1) : limit;
    for (int i = 0; limit > 0 && i < (class == CLASS_GATHER ? 1 : node->operand_count); i++) {
      int64_t *known = &limits[node->inputs[i]->id];
      *known = *known ? size_min(*known, limit) : limit;
    }
  }
}

// Writes `.<field>_count` and `.<field>s`.
static void write_list(Code *code, const char *field, const char *type, const Text *items,
                       int count) {
  code_line(code, ".%s_count = %d,", field, count);
  if (count > 0) {
    code_line(code, ".%ss = (const %s[]){", field, type);
    text_append_bytes(&code->text, items->bytes, items->length);
    code_line(code, "},");
  }
}

static Code items_in(const Emitter *emitter, const Code *code) {
  return (Code){text_new(emitter->context), code->depth + 1};
}

static void write_ports(const Emitter *emitter, Code *code, const Routine *routine, Space space) {
  const Function *function = routine->function;
  int64_t *limits = NEW_ARRAY(emitter->context, int64_t, function->value_count);
  find_index_limits(function->body, limits);
  Code items = items_in(emitter, code);
  int count = 0;
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == space) {
      int64_t limit =
          space == SPACE_INPUT ? limits[function->body->parameters.items[count]->id] : 0;
      code_line(&items, "%s,", tensor_info(emitter, function, buffer, limit));
      count++;
    }
  }
  write_list(code, space == SPACE_INPUT ? "input" : "output", "SnugTensorInfo", &items.text, count);
}

static void write_joints(const Emitter *emitter, Code *code, const Function *function) {
  Context *context = emitter->context;
  Code items = items_in(emitter, code);
  int count = 0;
  FOR_EACH (joint, emitter->program->module->dims->joints) {
    Text name = text_new(context);
    Text numbers = text_new(context);
    bool applies = joint.symbols.count > 0;
    FOR_EACH (symbol, joint.symbols) {
      applies &= size_number(function, symbol) >= 0;
      text_format(&name, "%s%s", symbol_at ? " * " : "", symbol->name);
      text_format(&numbers, "%s%d", symbol_at ? ", " : "", size_number(function, symbol));
    }
    if (applies) {
      code_line(&items, "{%s, %d, (const int[]){%s}, %" PRId64 "},",
                c_string(context, text_string(&name)), joint.symbols.count, text_string(&numbers),
                joint.bound);
      count++;
    }
  }
  write_list(code, "joint", "SnugJointInfo", &items.text, count);
}

static void write_entry(const Emitter *emitter, Code *code, int number) {
  Context *context = emitter->context;
  const Routine *routine = emitter->program->routines.items[number];
  const Function *function = routine->function;
  code_line(code, "{");
  code_line(code, ".name = %s,", c_string(context, function->name));
  Code sizes = items_in(emitter, code);
  FOR_EACH (size, function->sizes) {
    code_line(&sizes, "{%s, %" PRId64 ", %" PRId64 "},", c_string(context, size->name), size->low,
              size->high);
  }
  write_list(code, "size", "SnugSizeInfo", &sizes.text, function->sizes.count);
  write_joints(emitter, code, function);
  write_ports(emitter, code, routine, SPACE_INPUT);
  write_ports(emitter, code, routine, SPACE_OUTPUT);
  code_line(code, ".writes_state = %s,", function->writes.count ? "true" : "false");
  code_line(code, ".is_brief = %s,", routine->is_brief ? "true" : "false");
  code_line(code, ".input_shapes = input_shapes_%d,", number);
  code_line(code, ".output_shapes = output_shapes_%d,", number);
  code_line(code, ".run = %s_routine_%d,", emitter->options->name, number);
  code_line(code, "},");
}

static const char *spell_size(void *data, const Atom *atom) {
  return atom->symbol ? string_format(atom->dim->table->context, "sizes[%d]",
                                      size_number(data, atom->symbol))
                      : NULL;
}

// "-1" for an axis that the entry's sizes do not give.
static const char *spell_axis(const Function *function, const Dim *dim) {
  FOR_EACH (symbol, dim->symbols) {
    if (size_number(function, symbol) < 0) {
      return "-1";
    }
  }
  return c_dim(dim, spell_size, (void *)function);
}

static void write_shapes(Code *code, const Routine *routine, Space space, int number) {
  code_line(code, "static void %s_shapes_%d(const int64_t *sizes, int64_t *shapes) {",
            space == SPACE_INPUT ? "input" : "output", number);
  FOR_EACH (buffer, routine->buffers) {
    for (int axis = 0; buffer->space == space && axis < buffer->type.shape.rank; axis++) {
      code_line(code, "*shapes++ = %s;",
                spell_axis(routine->function, buffer->type.shape.dims[axis]));
    }
  }
  code_line(code, "}");
  code_blank(code);
}

static void write_states(const Emitter *emitter, Code *code) {
  const Program *program = emitter->program;
  Code items = items_in(emitter, code);
  Map saved_names = module_saved_names(program->module);
  int supplied = 0;
  FOR_EACH (buffer, program->states) {
    int64_t initial =
        global_is_linked(buffer->global) ? program->initial_values.items[supplied++]->offset : -1;
    const StatePart *part = map_get(&program->module->state_parts, buffer->global);
    Type type = buffer->global->type;
    Buffer whole = {
        .name = buffer->name, .type = type, .bytes = type_bytes(program->module->dims, type)};
    code_line(&items, "{%s, %" PRId64 ", %" PRId64 ", %s, %s, %" PRId64 "},",
              tensor_info(emitter, NULL, &whole, 0),
              buffer->is_offloaded ? buffer_home(program, buffer) : buffer->offset, initial,
              buffer->global->file_name
                  ? c_string(emitter->context, map_get(&saved_names, buffer->global))
                  : "0",
              buffer->is_offloaded ? "true" : "false", part ? part->units : 0);
  }
  write_list(code, "state", "SnugStateInfo", &items.text, program->states.count);
}

static void write_sites(const Emitter *emitter, Code *code) {
  Context *context = emitter->context;
  Code items = items_in(emitter, code);
  for (int i = 0; i < emitter->program->site_count; i++) {
    const Step *step = emitter->sites[i].step;
    code_line(&items, "{\"kernel_%d\", %s, %s},", i,
              c_string(context, step_description(context, step)),
              c_string(context, location_brief(context, step->location)));
  }
  write_list(code, "site", "SnugSiteInfo", &items.text, emitter->program->site_count);
}

static void write_plan(const Program *program, Code *code) {
  const MemoryPlan *plan = &program->plan;
  code_line(code, ".plan = {");
  code_line(code, ".total_bytes = %" PRId64 ",", plan->total_bytes);
  code_line(code, ".weight_bytes = %" PRId64 ",", plan->weight_bytes);
  code_line(code, ".state_bytes = %" PRId64 ",", plan->state_bytes);
  code_line(code, ".arena_bytes = %" PRId64 ",", plan->arena_bytes);
  code_line(code, ".thread_bytes = %" PRId64 ",", plan->thread_bytes);
  code_line(code, ".port_bytes = %" PRId64 ",", plan->port_bytes);
  if (plan->text_bytes > 0) {
    code_line(code, ".text_bytes = %" PRId64 ",", plan->text_bytes);
  }
  code_line(code, ".max_threads = %d,", program->target.max_threads);
  if (plan->offloaded_bytes > 0) {
    code_line(code, ".offloaded_bytes = %" PRId64 ",", plan->offloaded_bytes);
    code_line(code, ".offloaded_weight_bytes = %" PRId64 ",", plan->offloaded_weight_bytes);
    code_line(code, ".ticket_count = %d,", program->ticket_count);
  }
  code_line(code, "},");
}

// Entries come first among the routines. Returns their number.
static int write_functions(const Emitter *emitter, Code *code) {
  const Program *program = emitter->program;
  int count = 0;
  for (; count < program->routines.count &&
         program->routines.items[count]->function->kind == FUNCTION_ENTRY;
       count++) {
    write_shapes(code, program->routines.items[count], SPACE_INPUT, count);
    write_shapes(code, program->routines.items[count], SPACE_OUTPUT, count);
  }
  code_line(code, "static void initialize(SnugWorker *worker, const SnugCall *call) {");
  for (int i = count; i < program->routines.count; i++) {
    code_line(code, "%s_routine_%d(worker, call);", emitter->options->name, i);
  }
  code_line(code, "}");
  code_blank(code);
  return count;
}

static void declare_constants(const Emitter *emitter, Code *code) {
  const EmitOptions *options = emitter->options;
  code_line(code, "extern const char %s_constants[];", options->name);
  if (options->weights_name) {
    code_line(code, "static SnugWeightsFile weights_file = {");
    code_line(code, ".name = %s,", c_string(emitter->context, options->weights_name));
    code_line(code, ".header = (const SnugWeightsHeader *)%s_constants,", options->name);
    code_line(code, ".lock = PTHREAD_MUTEX_INITIALIZER,");
    code_line(code, "};");
  }
}

static void write_constants(const Emitter *emitter, Code *code) {
  const char *name = emitter->options->name;
  int64_t bytes = emitter->program->plan.linked_bytes;
  if (emitter->options->weights_name) {
    code_line(code, ".weights_file = &weights_file,");
    code_line(code, ".frozen = %s_constants + sizeof(SnugWeightsHeader),", name);
  } else {
    code_line(code, ".constants = %s_constants,", name);
    code_line(code, ".frozen = %s_constants + %" PRId64 ",", name, bytes);
  }
  code_line(code, ".constant_bytes = %" PRId64 ",", bytes);
}

void emit_model(Emitter *emitter, Code *code) {
  Context *context = emitter->context;
  const Program *program = emitter->program;
  const char *name = emitter->options->name;
  int entry_count = write_functions(emitter, code);
  bool needs_copy_thread = program->target.kind == TARGET_CPU && program->plan.offloaded_bytes > 0;
  declare_constants(emitter, code);
  if (program->takes_text) {
    code_line(code, "extern const struct SnugTextRecord %s_text_block;", name);
  }
  if (needs_copy_thread) {
    code_line(code, "extern const SnugBackend snug_offloading_backend;");
  }
  const char *exchange = program->target.kind == TARGET_CUDA ? "nccl" : "mpi";
  if (program->target.fewest_ranks > 0) {
    code_line(code, "extern const SnugExchange snug_%s_exchange;", exchange);
  }
  code_blank(code);
  code_line(code, "const SnugModel %s_model = {", name);
  code_line(code, ".name = \"%s\",", name);
  code_line(code, ".cpu = \"%s\",", program->target.cpu);
  code_line(code, ".built = %s,", c_string(context, emitter->options->built));
  code_line(code, ".keep_subnormals = %s,", program->target.keep_subnormals ? "true" : "false");
  write_plan(program, code);
  write_constants(emitter, code);
  code_line(code, ".entry_count = %d,", entry_count);
  code_line(code, ".entries = (const SnugEntryInfo[]){");
  for (int i = 0; i < entry_count; i++) {
    write_entry(emitter, code, i);
  }
  code_line(code, "},");
  write_states(emitter, code);
  bool draws = false;
  FOR_EACH (routine, program->routines) {
    draws |= function_draws(routine->function);
  }
  code_line(code, ".ignores_seed = %s,", draws ? "false" : "true");
  write_sites(emitter, code);
  code_line(code, ".fingerprint = \"%s\",", emitter_fingerprint(emitter));
  code_line(code, ".initialize = initialize,");
  if (program->takes_text) {
    code_line(code, ".text = &%s_text_block,", name);
  }
  if (needs_copy_thread) {
    code_line(code, ".backend = &snug_offloading_backend,");
  }
  if (program->target.fewest_ranks > 0) {
    code_line(code, ".exchange = &snug_%s_exchange,", exchange);
    code_line(code, ".fewest_ranks = %d,", program->target.fewest_ranks);
  }
  emitter->dialect->write_model_fields(emitter, code);
  code_line(code, "};");
}
