// Writes one stage of a kernel as loops over vectors.
//
// An instruction stands in the outermost loop that it can, and is a vector only if it changes along
// the vector axis. The last, partial vector runs the same code with fewer lanes, so an element's
// bits do not depend on where it lies. On a GPU the vectors of a team's members lie side by side.
#include "codegen/c/stage.h"

static Element result_element(const StageWriter *writer) {
  return stage_element(writer->stage);
}

static bool is_whole_vectors(const Dim *dim, const Dim *lanes) {
  const Atom *atom = dim->term_count == 1 ? dim->terms[0].atoms[0] : NULL;
  if (atom && atom->dim == dim && (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)) {
    return is_whole_vectors(atom->left, lanes) && is_whole_vectors(atom->right, lanes);
  }
  return dim_exact_divide(dim, lanes) != NULL;
}

// Whether the lanes hold parts of one total, rather than a total each.
static bool folds_lanes(const StageWriter *writer) {
  return writer->vector && writer->stage->vector_axis >= writer->stage->kept;
}

// Whether a running total goes along the vectors, which only a GPU's team does. All its threads
// take every step, some with no lanes.
static bool scans_lanes(const StageWriter *writer) {
  return writer->stage->is_running && folds_lanes(writer);
}

static bool has_tail(const StageWriter *writer) {
  if (writer->is_before_tail) {
    return false;
  }
  Axis axis = writer->stage->axes.items[writer->stage->vector_axis];
  const Dim *lanes = dim_constant(axis.end->table, writer->kernel->step->kernel->lanes);
  return scans_lanes(writer) || !is_whole_vectors(axis.start, lanes) ||
         !is_whole_vectors(axis.end, lanes);
}

static const char *identity_text(const StageWriter *writer, bool is_vector) {
  Element element = result_element(writer);
  const char *scalar =
      c_scalar(writer->context, element, combiner_identity(writer->stage->combiner, element));
  return is_vector ? string_format(writer->context, "snug_splat_%s(%s)",
                                   stage_suffix(writer, element, true), scalar)
                   : scalar;
}

// The scalar function that combines two results.
static const char *combiner_text(const StageWriter *writer) {
  return string_format(writer->context, "snug_%s_%s", combiner_op(writer->stage->combiner)->name,
                       stage_suffix(writer, result_element(writer), false));
}

static void store_running_total(const StageWriter *writer, const char *total, bool is_vector) {
  Address destination = LAST(writer->stage->stores).destination;
  Element stored = writer->kernel->step->operands.items[destination.operand].element;
  stage_write_store(writer, destination,
                    stage_cast(writer, total, result_element(writer), stored, is_vector),
                    is_vector);
}

static void write_scan_step(const StageWriter *writer, const char *result) {
  const char *type = stage_suffix(writer, result_element(writer), true);
  code_line(writer->code, "const snug_%s terms = snug_where_%s(snug_first_lanes(lanes), %s, %s);",
            type, type, result, identity_text(writer, true));
  code_line(writer->code, "const snug_%s totals = SNUG_TEAM_SCAN(%s, &total, terms);", type,
            combiner_text(writer));
  store_running_total(writer, "totals", true);
}

// Rotates the independent accumulators by one place, which register renaming makes free, so that no
// step waits for the one before.
static void rotate_accumulators(const StageWriter *writer, const char *next) {
  int chains = writer->stage->chains;
  code_line(writer->code, "const snug_vf32 next = %s;", next);
  code_line(writer->code, "total = total1;");
  for (int i = 1; i < chains - 1; i++) {
    code_line(writer->code, "total%d = total%d;", i, i + 1);
  }
  code_line(writer->code, "total%d = next;", chains - 1);
}

static void join_chains(const StageWriter *writer) {
  for (int i = 1; i < writer->stage->chains; i++) {
    const char *terms[] = {"total", string_format(writer->context, "total%d", i)};
    code_line(writer->code, "total = %s;",
              stage_call(writer, combiner_op(writer->stage->combiner), SNUG_F32, true, terms, 2));
  }
}

// One of the stage's totals, with the names of its variables.
typedef struct Total {
  Store store;
  const char *name;
  const char *blocks;
} Total;

// They count from the last store. Only a single total has chains, which take the same names.
static Total total_at(const StageWriter *writer, int at) {
  const char *number = at > 0 ? string_format(writer->context, "%d", at) : "";
  return (Total){writer->stage->stores.items[writer->stage->stores.count - 1 - at],
                 string_format(writer->context, "total%s", number),
                 string_format(writer->context, "blocks%s", number)};
}

// The sum of the blocks so far and of the one at hand, in f64.
static const char *all_blocks(const StageWriter *writer, Total total) {
  bool is_vector = writer->vector != NULL;
  const char *terms[] = {total.blocks,
                         stage_cast(writer, total.name, SNUG_F32, SNUG_F64, is_vector)};
  return stage_call(writer, &op_add, SNUG_F64, is_vector, terms, 2);
}

static void write_end_of_block(const StageWriter *writer) {
  code_line(writer->code, "if (++steps == %d) {", writer->stage->block);
  join_chains(writer);
  code_line(writer->code, "steps = 0;");
  for (int i = 0; i < stage_total_count(writer->stage); i++) {
    Total total = total_at(writer, i);
    code_line(writer->code, "%s = %s;", total.blocks, all_blocks(writer, total));
    code_line(writer->code, "%s = %s;", total.name, identity_text(writer, writer->vector != NULL));
  }
  for (int i = 1; i < writer->stage->chains; i++) {
    code_line(writer->code, "total%d = total;", i);
  }
  code_line(writer->code, "}");
}

static void take_term(const StageWriter *writer, Total total) {
  Element element = result_element(writer);
  bool is_vector = writer->vector != NULL;
  const char *terms[] = {total.name, stage_argument(writer, total.store.result, is_vector)};
  const char *next =
      stage_call(writer, combiner_op(writer->stage->combiner), element, is_vector, terms, 2);
  if (folds_lanes(writer) && has_tail(writer)) {
    next = string_format(writer->context, "snug_where_%s(snug_first_lanes(lanes), %s, %s)",
                         stage_suffix(writer, element, true), next, total.name);
  }
  if (writer->stage->chains > 1) {
    rotate_accumulators(writer, next);
  } else {
    code_line(writer->code, "%s = %s;", total.name, next);
  }
}

static void write_innermost(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  bool is_vector = writer->vector != NULL;
  const char *result = stage_argument(writer, LAST(stage->stores).result, is_vector);
  FOR_EACH (store, stage->stores) {
    if (store_at < stage->stores.count - stage_total_count(stage) &&
        !(writer->stores && stage_store_field(writer, store_at))) {
      stage_write_store(writer, store.destination, stage_argument(writer, store.result, is_vector),
                        is_vector);
    }
  }
  if (stage->combiner == COMBINE_NONE) {
    return;
  }
  if (scans_lanes(writer)) {
    write_scan_step(writer, result);
    return;
  }
  for (int i = 0; i < stage_total_count(stage); i++) {
    take_term(writer, total_at(writer, i));
  }
  if (stage->block > 0) {
    write_end_of_block(writer);
  }
  if (stage->is_running) {
    store_running_total(writer, "total", is_vector);
  }
}

static void write_level(const StageWriter *writer, int level);

static void open_vector_loop(const StageWriter *writer, Axis axis) {
  const char *name = axis.symbol->name;
  const char *end = kernel_dim(writer->kernel, axis.end);
  const char *left = string_format(
      writer->context, scans_lanes(writer) ? "snug_size_max(%s - %s, 0)" : "%s - %s", end, name);
  if (writer->team > 1) {
    const char *start =
        dim_is(axis.start, 0)
            ? ""
            : string_format(writer->context, "%s + ", kernel_dim(writer->kernel, axis.start));
    kernel_spell(writer->kernel, axis.symbol, name);
    code_line(
        writer->code,
        "for (snug_index %s = %sSNUG_LANES * member; %s%s < %s; %s += SNUG_LANES * SNUG_TEAM) {",
        name, start, name, scans_lanes(writer) ? " - SNUG_LANES * member" : "", end, name);
  } else {
    kernel_open_loop(writer->kernel, axis, true);
  }
  if (has_tail(writer)) {
    code_line(writer->code, "const int lanes = (int)snug_size_min(%s, SNUG_LANES);", left);
  }
}

// Each thread of the warp tests one point, and then all of them go through those that passed.
static void write_ballot_filter(const StageWriter *writer, Axis axis) {
  const Stage *stage = writer->stage;
  Code *code = writer->code;
  const char *name = axis.symbol->name;
  const char *end = kernel_dim(writer->kernel, axis.end);
  kernel_spell(writer->kernel, axis.symbol, name);
  code_line(code, "for (snug_index first = 0; first < %s; first += SNUG_TEAM) {", end);
  code_line(code, "bool is_ours = false;");
  code_line(code, "if (first + member < %s) {", end);
  code_line(code, "const snug_index %s = first + member;", name);
  for (int at = 0; at < stage->filter_instructions; at++) {
    if (writer->levels[at] == 1) {
      stage_write_instruction(writer, at);
    }
  }
  code_line(code, "is_ours = %s == 0;", kernel_dim(writer->kernel, stage->filter));
  code_line(code, "}");
  code_line(code, "for (unsigned ours = __ballot_sync(~0U, is_ours); ours; ours &= ours - 1) {");
  code_line(code, "const snug_index %s = first + __ffs((int)ours) - 1;", name);
  write_level(writer, 1);
  code_line(code, "}");
  code_line(code, "}");
}

// A long loop is written twice, so that only its last step pays for counting lanes. So is any that
// stores bytes, whose parts are slow to move unless their size is known.
static bool has_tail_apart(const StageWriter *writer, Axis axis) {
  enum { LONG_LOOP = 6 }; // Vectors.
  Element stored = result_element(writer);
  int64_t vectors = stored == SNUG_I8 || stored == SNUG_U8 ? 1 : LONG_LOOP;
  return writer->kernel->target->kind == TARGET_CPU && has_tail(writer) &&
         axis_bound(axis) >= vectors * writer->kernel->step->kernel->lanes;
}

static void write_loop_and_tail(const StageWriter *writer, Axis axis, int level) {
  const char *name = axis.symbol->name;
  const char *end = kernel_dim(writer->kernel, axis.end);
  StageWriter whole = *writer;
  whole.is_before_tail = true;
  whole.lanes = "SNUG_LANES";
  code_line(writer->code, "int64_t %s = %s;", name, kernel_dim(writer->kernel, axis.start));
  kernel_spell(writer->kernel, axis.symbol, name);
  code_line(writer->code, "for (; %s + SNUG_LANES <= %s; %s += SNUG_LANES) {", name, end, name);
  write_level(&whole, level + 1);
  code_line(writer->code, "}");
  code_line(writer->code, "if (%s < %s) {", name, end);
  code_line(writer->code, "const int lanes = (int)(%s - %s);", end, name);
  write_level(writer, level + 1);
  code_line(writer->code, "}");
}

static void write_loop(const StageWriter *writer, int level) {
  const Stage *stage = writer->stage;
  if (level == stage->axes.count) {
    write_innermost(writer);
    return;
  }
  Axis axis = stage->axes.items[level];
  if (level == 0 && stage->filter) {
    write_ballot_filter(writer, axis);
    return;
  }
  if (stage->has_squares && level == stage->axes.count - 1) {
    stage_write_squares(writer);
  }
  if (level == stage->vector_axis && has_tail_apart(writer, axis)) {
    write_loop_and_tail(writer, axis, level);
    return;
  }
  if (level == stage->vector_axis) {
    open_vector_loop(writer, axis);
  } else {
    kernel_open_loop(writer->kernel, axis, false);
  }
  write_level(writer, level + 1);
  code_line(writer->code, "}");
}

static void store_total(const StageWriter *writer, Total total) {
  Element element = result_element(writer);
  bool is_vector = writer->vector != NULL;
  if (writer->stage->block > 0) {
    code_line(writer->code, "%s = %s;", total.name,
              stage_cast(writer, all_blocks(writer, total), SNUG_F64, SNUG_F32, is_vector));
  }
  const char *value = total.name;
  if (folds_lanes(writer)) {
    const char *folded =
        writer->team > 1
            ? string_format(writer->context, "SNUG_TEAM_FOLD(%s, total)", combiner_text(writer))
            : string_format(writer->context, "snug_fold_%s_%s(%s)",
                            combiner_op(writer->stage->combiner)->name,
                            stage_suffix(writer, element, true), total.name);
    value = string_format(writer->context, "folded_%s", total.name);
    code_line(writer->code, "const snug_%s %s = %s;", stage_suffix(writer, element, false), value,
              folded);
  }
  stage_write_store(writer, total.store.destination, value, is_vector && !folds_lanes(writer));
}

static void write_totals(const StageWriter *writer, int level) {
  const Stage *stage = writer->stage;
  bool is_vector = writer->vector && !scans_lanes(writer);
  const char *type = stage_suffix(writer, result_element(writer), is_vector);
  for (int i = 0; i < stage_total_count(stage); i++) {
    Total total = total_at(writer, i);
    code_line(writer->code, "snug_%s %s = %s;", type, total.name, identity_text(writer, is_vector));
    if (stage->block > 0) {
      code_line(writer->code, "snug_%s %s = %s;", stage_suffix(writer, SNUG_F64, is_vector),
                total.blocks, stage_cast(writer, total.name, SNUG_F32, SNUG_F64, is_vector));
    }
  }
  for (int i = 1; i < stage->chains; i++) {
    code_line(writer->code, "snug_%s total%d = total;", type, i);
  }
  if (stage->block > 0) {
    code_line(writer->code, "int steps = 0;");
  }
  write_loop(writer, level);
  join_chains(writer);
  for (int i = 0; !stage->is_running && i < stage_total_count(stage); i++) {
    store_total(writer, total_at(writer, i));
  }
}

static void write_level(const StageWriter *writer, int level) {
  const Stage *stage = writer->stage;
  for (int at = 0; at < stage->instructions.count; at++) {
    if (writer->levels[at] == level && !writer->is_absorbed[at]) {
      stage_write_instruction(writer, at);
    }
  }
  (stage->combiner != COMBINE_NONE && level == stage->kept ? write_totals : write_loop)(writer,
                                                                                        level);
}

// A load from what the stage writes stays innermost, as the value there may change at every step.
static int *find_levels(Context *context, const Stage *stage) {
  int *levels = NEW_ARRAY(context, int, stage->instructions.count);
  FOR_EACH (axis, stage->axes) {
    const bool *depends = stage_dependence(context, stage, axis.symbol);
    for (int at = 0; at < stage->instructions.count; at++) {
      levels[at] = depends[at] ? axis_at + 1 : levels[at];
    }
  }
  FOR_EACH (instruction, stage->instructions) {
    int *level = &levels[instruction_at];
    if (instruction.kind == INSTRUCTION_LOAD && stage->stores.count > 0 &&
        instruction.address.operand == LAST(stage->stores).destination.operand &&
        instruction.address.position == LAST(stage->stores).destination.position) {
      *level = stage->axes.count;
    }
    for (int i = 0; i < instruction.argument_count; i++) {
      *level =
          levels[instruction.arguments[i]] > *level ? levels[instruction.arguments[i]] : *level;
    }
  }
  return levels;
}

StageWriter stage_writer_new(KernelWriter *kernel, const Stage *stage) {
  Context *context = kernel->context;
  StageWriter writer = {.kernel = kernel,
                        .context = context,
                        .code = &kernel->code,
                        .stage = stage,
                        .team = kernel->step->kernel->team,
                        .width = kernel->step->kernel->lanes,
                        .varies = NEW_ARRAY(context, bool, stage->instructions.count),
                        .levels = find_levels(context, stage)};
  if (stage->vector_axis != NO_VECTOR) {
    writer.vector = stage->axes.items[stage->vector_axis].symbol;
    writer.varies = stage_dependence(context, stage, writer.vector);
    writer.lanes = has_tail(&writer) ? "lanes" : "SNUG_LANES";
  }
  if (writer.vector && kernel->target->kind == TARGET_CPU) {
    writer.loads = stage_loaded_fields(context, stage, writer.vector, writer.width);
    writer.stores = stage_stored_fields(context, stage, writer.vector, writer.width);
  }
  writer.is_absorbed = stage_find_absorbed(&writer);
  return writer;
}

void kernel_write_stage(KernelWriter *kernel, const Stage *stage) {
  StageWriter writer = stage_writer_new(kernel, stage);
  write_level(&writer, 0);
}
