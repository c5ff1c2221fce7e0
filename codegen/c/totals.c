// Writes what a stage that combines does with its totals: their variables, a step, and the end.
//
// A stage has one accumulator for each of its totals, or several that take the terms of one in
// turn.
#include "codegen/c/stage.h"

static const char *numbered(const StageWriter *writer, const char *name, int number) {
  return number == 0 ? name : string_format(writer->context, "%s%d", name, number);
}

static int accumulator_count(const Stage *stage) {
  return stage->chains > 1 ? stage->chains : stage_total_count(stage);
}

static Store total_store(const Stage *stage, int number) {
  return stage->stores.items[stage->stores.count - stage_total_count(stage) + number];
}

static bool are_vectors(const StageWriter *writer) {
  return writer->vector && !stage_scans_lanes(writer);
}

static const char *total_type(const StageWriter *writer) {
  return stage_suffix(writer, stage_element(writer->stage), are_vectors(writer));
}

// GCC keeps a vector that fills two registers in memory from one step to the next, but not a pair.
static bool are_pairs(const StageWriter *writer) {
  return are_vectors(writer) && writer->kernel->target->kind == TARGET_CPU &&
         snug_element_bytes(stage_element(writer->stage)) == 8;
}

static const char *converted(const StageWriter *writer, const char *function, const char *value) {
  return are_pairs(writer)
             ? string_format(writer->context, "snug_%s_%s(%s)", function, total_type(writer), value)
             : value;
}

static const char *accumulator(const StageWriter *writer, int number) {
  return converted(writer, "join", numbered(writer, "total", number));
}

static void assign(const StageWriter *writer, int number, const char *value) {
  code_line(writer->code, "%s = %s;", numbered(writer, "total", number),
            converted(writer, "split", value));
}

static const char *combined(const StageWriter *writer, const char *total, const char *term) {
  return stage_call(writer, combiner_op(writer->stage->combiner), stage_element(writer->stage),
                    are_vectors(writer), (const char *[]){total, term}, 2);
}

static const char *identity_text(const StageWriter *writer, bool is_vector) {
  Element element = stage_element(writer->stage);
  const char *scalar =
      c_scalar(writer->context, element, combiner_identity(writer->stage->combiner, element));
  return is_vector ? string_format(writer->context, "snug_splat_%s(%s)",
                                   stage_suffix(writer, element, true), scalar)
                   : scalar;
}

// The scalar function that combines two results.
static const char *combiner_text(const StageWriter *writer) {
  return string_format(writer->context, "snug_%s_%s", combiner_op(writer->stage->combiner)->name,
                       stage_suffix(writer, stage_element(writer->stage), false));
}

static void store_running_total(const StageWriter *writer, int number, const char *total) {
  bool is_vector = writer->vector != NULL;
  Address destination = total_store(writer->stage, number).destination;
  Element stored = writer->kernel->step->operands.items[destination.operand].element;
  stage_write_store(writer, destination,
                    stage_cast(writer, total, stage_element(writer->stage), stored, is_vector),
                    is_vector);
}

static void write_team_scan_step(const StageWriter *writer) {
  const char *type = stage_suffix(writer, stage_element(writer->stage), true);
  code_line(writer->code, "const snug_%s terms = snug_where_%s(snug_first_lanes(lanes), %s, %s);",
            type, type, stage_argument(writer, LAST(writer->stage->stores).result, true),
            identity_text(writer, true));
  code_line(writer->code, "const snug_%s totals = SNUG_TEAM_SCAN(%s, &total, terms);", type,
            combiner_text(writer));
  store_running_total(writer, 0, "totals");
}

// The lanes beyond the last only follow it, and no step follows theirs.
static void write_scan_step(const StageWriter *writer) {
  const Op *op = combiner_op(writer->stage->combiner);
  Element element = stage_element(writer->stage);
  const char *type = stage_suffix(writer, element, true);
  code_line(writer->code, "snug_%s totals = %s;", type,
            stage_argument(writer, LAST(writer->stage->stores).result, true));
  for (int distance = 1; distance <= writer->width; distance *= 2) {
    const char *before = distance == writer->width
                             ? string_format(writer->context, "snug_splat_%s(total)", type)
                             : string_format(writer->context, "snug_raise_%s(totals, %d, %s)", type,
                                             distance, identity_text(writer, false));
    code_line(writer->code, "totals = %s;",
              stage_call(writer, op, element, true, (const char *[]){before, "totals"}, 2));
  }
  code_line(writer->code, "total = snug_last_%s(totals);", type);
  store_running_total(writer, 0, "totals");
}

// Rotates the independent accumulators by one place, which register renaming makes free, so that no
// step waits for the one before.
static void rotate_accumulators(const StageWriter *writer, const char *next) {
  int chains = writer->stage->chains;
  code_line(writer->code, "const snug_%s next = %s;", total_type(writer), next);
  for (int i = 0; i < chains - 1; i++) {
    code_line(writer->code, "%s = total%d;", numbered(writer, "total", i), i + 1);
  }
  assign(writer, chains - 1, "next");
}

static void join_chains(const StageWriter *writer) {
  for (int i = 1; i < writer->stage->chains; i++) {
    assign(writer, 0, combined(writer, accumulator(writer, 0), accumulator(writer, i)));
  }
}

// The sum of the blocks so far and of the one at hand, in f64.
static const char *all_blocks(const StageWriter *writer, int number) {
  bool is_vector = are_vectors(writer);
  const char *terms[] = {
      numbered(writer, "blocks", number),
      stage_cast(writer, accumulator(writer, number), SNUG_F32, SNUG_F64, is_vector)};
  return stage_call(writer, &op_add, SNUG_F64, is_vector, terms, 2);
}

static void write_end_of_block(const StageWriter *writer) {
  code_line(writer->code, "if (++steps == %d) {", writer->stage->block);
  join_chains(writer);
  for (int i = 0; i < stage_total_count(writer->stage); i++) {
    code_line(writer->code, "%s = %s;", numbered(writer, "blocks", i), all_blocks(writer, i));
  }
  code_line(writer->code, "steps = 0;");
  for (int i = 0; i < accumulator_count(writer->stage); i++) {
    assign(writer, i, i == 0 ? identity_text(writer, are_vectors(writer)) : "total");
  }
  code_line(writer->code, "}");
}

void stage_begin_totals(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  bool is_vector = are_vectors(writer);
  for (int i = 0; i < accumulator_count(stage); i++) {
    code_line(writer->code, "snug_%s%s %s = %s;", are_pairs(writer) ? "pair_" : "",
              total_type(writer), numbered(writer, "total", i),
              i == 0 ? converted(writer, "split", identity_text(writer, is_vector)) : "total");
  }
  if (stage->block == 0) {
    return;
  }
  for (int i = 0; i < stage_total_count(stage); i++) {
    code_line(writer->code, "snug_%s %s = %s;", stage_suffix(writer, SNUG_F64, is_vector),
              numbered(writer, "blocks", i),
              stage_cast(writer, "total", SNUG_F32, SNUG_F64, is_vector));
  }
  code_line(writer->code, "int steps = 0;");
}

void stage_add_terms(const StageWriter *writer, bool is_partial) {
  const Stage *stage = writer->stage;
  if (stage_scans_lanes(writer)) {
    (writer->kernel->target->kind == TARGET_CPU ? write_scan_step : write_team_scan_step)(writer);
    return;
  }
  for (int i = 0; i < stage_total_count(stage); i++) {
    const char *total = accumulator(writer, i);
    const char *next = combined(
        writer, total, stage_argument(writer, total_store(stage, i).result, are_vectors(writer)));
    if (is_partial) {
      next = string_format(writer->context, "snug_where_%s(snug_first_lanes(lanes), %s, %s)",
                           total_type(writer), next, total);
    }
    if (stage->chains > 1) {
      rotate_accumulators(writer, next);
    } else {
      assign(writer, i, next);
    }
    if (stage->is_running) {
      store_running_total(writer, i, total);
    }
  }
  if (stage->block > 0) {
    write_end_of_block(writer);
  }
}

static void store_total(const StageWriter *writer, int number) {
  const Stage *stage = writer->stage;
  Address destination = total_store(stage, number).destination;
  const char *total = accumulator(writer, number);
  if (!stage_folds_lanes(writer)) {
    stage_write_store(writer, destination, total, are_vectors(writer));
    return;
  }
  const char *name = numbered(writer, "folded", number);
  const char *folded =
      writer->team > 1
          ? string_format(writer->context, "SNUG_TEAM_FOLD(%s, %s)", combiner_text(writer), total)
          : string_format(writer->context, "snug_fold_%s_%s(%s)",
                          combiner_op(stage->combiner)->name, total_type(writer), total);
  code_line(writer->code, "const snug_%s %s = %s;",
            stage_suffix(writer, stage_element(stage), false), name, folded);
  stage_write_store(writer, destination, name, false);
}

void stage_end_totals(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  join_chains(writer);
  for (int i = 0; i < stage_total_count(stage) && !stage->is_running; i++) {
    if (stage->block > 0) {
      assign(writer, i,
             stage_cast(writer, all_blocks(writer, i), SNUG_F64, SNUG_F32, are_vectors(writer)));
    }
    store_total(writer, i);
  }
}
