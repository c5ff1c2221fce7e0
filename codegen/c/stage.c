// Writes one stage of a kernel as loops over vectors.
//
// An instruction stands in the outermost loop that it can, and is a vector only if it changes along
// the vector axis. The last, partial vector runs the same code with fewer lanes, so an element's
// bits do not depend on where it lies. On a GPU the vectors of a team's members lie side by side.
#include "codegen/c/stage.h"

#include "support/sizes.h"

static bool is_whole_vectors(const Dim *dim, const Dim *lanes) {
  const Atom *atom = dim->term_count == 1 ? dim->terms[0].atoms[0] : NULL;
  if (atom && atom->dim == dim && (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)) {
    return is_whole_vectors(atom->left, lanes) && is_whole_vectors(atom->right, lanes);
  }
  return dim_exact_divide(dim, lanes) != NULL;
}

static bool has_tail(const StageWriter *writer) {
  if (writer->is_before_tail) {
    return false;
  }
  Axis axis = writer->stage->axes.items[writer->stage->vector_axis];
  const Dim *lanes = dim_constant(axis.end->table, writer->kernel->step->kernel->lanes);
  return stage_scans_lanes(writer) || !is_whole_vectors(axis.start, lanes) ||
         !is_whole_vectors(axis.end, lanes);
}

static void write_innermost(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  bool is_vector = writer->vector != NULL;
  FOR_EACH (store, stage->stores) {
    if (store_at >= stage->stores.count - stage_total_count(stage)) {
      break;
    }
    stage_prefetch_store(writer, store_at);
    if (!(writer->stores && stage_store_field(writer, store_at))) {
      stage_write_store(writer, store.destination, stage_argument(writer, store.result, is_vector),
                        is_vector);
    }
  }
  if (stage->combiner != COMBINE_NONE) {
    stage_add_terms(writer, stage_folds_lanes(writer) && has_tail(writer));
  }
}

static void write_level(const StageWriter *writer, int level);

static void open_vector_loop(const StageWriter *writer, Axis axis) {
  const char *name = axis.symbol->name;
  const char *end = kernel_dim(writer->kernel, axis.end);
  const char *left =
      string_format(writer->context,
                    stage_scans_lanes(writer) ? "snug_size_max(%s - %s, 0)" : "%s - %s", end, name);
  if (writer->team > 1) {
    const char *start =
        dim_is(axis.start, 0)
            ? ""
            : string_format(writer->context, "%s + ", kernel_dim(writer->kernel, axis.start));
    kernel_spell(writer->kernel, axis.symbol, name);
    code_line(
        writer->code,
        "for (snug_index %s = %sSNUG_LANES * member; %s%s < %s; %s += SNUG_LANES * SNUG_TEAM) {",
        name, start, name, stage_scans_lanes(writer) ? " - SNUG_LANES * member" : "", end, name);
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

// The points at which the stage runs in one launch.
static int64_t most_points(const StageWriter *writer) {
  const Kernel *kernel = writer->kernel->step->kernel;
  return size_multiply(size_multiply(axes_bound(kernel->tasks, 0), axes_bound(kernel->rows, 0)),
                       axes_bound(writer->stage->axes, 0));
}

// A loop is written twice, so that only its last step counts lanes, if it is long or runs often: a
// load under a mask takes several times as long from beyond the first cache. So is any that stores
// bytes, whose parts are slow to move unless their size is known.
static bool has_tail_apart(const StageWriter *writer, Axis axis) {
  enum { LONG_LOOP = 6, HOT_POINTS = 1 << 14, FEW_INSTRUCTIONS = 48 }; // The first is in vectors.
  Element stored = stage_element(writer->stage);
  bool is_hot =
      most_points(writer) >= HOT_POINTS && writer->stage->instructions.count <= FEW_INSTRUCTIONS;
  int64_t vectors = is_hot || stored == SNUG_I8 || stored == SNUG_U8 ? 1 : LONG_LOOP;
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

static void write_totals(const StageWriter *writer, int level) {
  stage_begin_totals(writer);
  write_loop(writer, level);
  stage_end_totals(writer);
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
  writer.has_byte_flags = stage_is_logic(&writer);
  writer.is_absorbed = stage_find_absorbed(&writer);
  return writer;
}

void kernel_write_stage(KernelWriter *kernel, const Stage *stage) {
  StageWriter writer = stage_writer_new(kernel, stage);
  write_level(&writer, 0);
}
