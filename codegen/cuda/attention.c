// Writes a kernel of fused attention: the formula that runtime/cuda/device/attention_formula.cuh
// asks for, as a structure that holds the kernel's arguments, and one call of the runtime.
#include <inttypes.h>

#include "codegen/c/stage.h"
#include "codegen/cuda/cuda.h"
#include "ir/attention_call.h"

static const char ROW[] = "Row row";
static const char KEY[] = "Index batch, Index key";

// Says what the indices are called in the next function.
static void name_indices(KernelWriter *writer, const char *batch, const char *query,
                         const char *key) {
  const char *names[] = {batch, "row.member", query, key};
  for (int i = 0; i < CALL_AXES; i++) {
    kernel_spell(writer, writer->step->attention->axes[i].symbol, names[i]);
  }
}

// The element of a row at this column.
static const char *element_text(KernelWriter *writer, AttentionRows rows, int column) {
  const Dim *position = dim_add(rows.start.position, dim_scale(rows.stride, column));
  return string_format(writer->context, "p%d[%s]", rows.start.operand,
                       kernel_dim(writer, position));
}

static void write_rows(KernelWriter *writer, const char *name, const char *parameters,
                       AttentionRows rows) {
  if (!rows.start.position) {
    return;
  }
  name_indices(writer, parameters == ROW ? "row.batch" : "batch", "row.query", "key");
  Element element = writer->step->operands.items[rows.start.operand].element;
  code_line(&writer->code, "__device__ SnugStrided<%s> %s(%s) const {",
            c_element_constant(writer->context, element), name, parameters);
  const char *start = element_text(writer, rows, 0);
  code_line(&writer->code, "return {&%s, %s};", start, kernel_dim(writer, rows.stride));
  code_line(&writer->code, "}");
}

static void write_forward_rows(KernelWriter *writer, const AttentionCall *call) {
  Code *code = &writer->code;
  write_rows(writer, "output", ROW, call->results[0]);
  if (call->results[1].start.position) {
    name_indices(writer, "row.batch", "row.query", "key");
    code_line(code, "__device__ void save(Row row, float peak, float total) const {");
    code_line(code, "%s = peak;", element_text(writer, call->results[1], 0));
    code_line(code, "%s = total;", element_text(writer, call->results[1], 1));
    code_line(code, "}");
  }
  if (call->tiling.parts > 1) {
    code_line(code, "__device__ float *workspace() const { return p%d; }", call->workspace);
  }
}

static void write_gradient_rows(KernelWriter *writer, const AttentionCall *call) {
  Code *code = &writer->code;
  bool is_for_keys = call->kernel == SNUG_ATTENTION_KEY_GRADIENT;
  if (is_for_keys) {
    write_rows(writer, "key_gradient", KEY, call->results[0]);
    write_rows(writer, "value_gradient", KEY, call->results[1]);
  } else {
    write_rows(writer, "query_gradient", ROW, call->results[0]);
  }
  write_rows(writer, "output_gradient", ROW, call->tensors[OPERAND_OUTPUT_GRADIENT]);
  for (int i = 0; i < 2; i++) {
    code_line(code, "__device__ float %s(Row row) const { return %s; }", i == 0 ? "peak" : "total",
              element_text(writer, call->tensors[OPERAND_STATISTICS], i));
  }
  code_line(code, "__device__ float *dot(Row row) const { return (float *)&%s; }",
            element_text(writer, is_for_keys ? call->tensors[OPERAND_DOTS] : call->results[1], 0));
}

// The formula's arguments are the parameters v0 and v1.
static void write_part(KernelWriter *writer, FormulaPart part, FormulaCode formula) {
  static const char *const parameters[] = {
      "Row row, Index key, float v0",           "Row row, Index key", "Row row, Index key",
      "Row row, Index key, float v0, float v1", "Index position",     "Index position"};
  bool is_range = part >= PART_START;
  name_indices(writer, "row.batch", is_range ? "position" : "row.query", "key");
  code_line(&writer->code, "__device__ %s %s(%s) const {", is_range ? "Index" : "float",
            formula_part_name(part), parameters[part]);
  int count = formula.stage->instructions.count;
  StageWriter stage = {writer,        writer->context,
                       &writer->code, formula.stage,
                       .team = 1,     .varies = NEW_ARRAY(writer->context, bool, count)};
  for (int at = FIRST_OWN_LINE; at < count; at++) {
    stage_write_instruction(&stage, at);
  }
  code_line(&writer->code, "return %sv%d;", is_range ? "(Index)" : "", formula.result);
  code_line(&writer->code, "}");
}

// The ends never fall, so the queries that see some keys are found by bisection.
static void write_range(Code *code, const AttentionCall *call) {
  bool has_start = call->parts[PART_START].stage != NULL;
  bool has_end = call->parts[PART_END].stage != NULL;
  if (!has_start && !has_end) {
    return;
  }
  if (call->kernel == SNUG_ATTENTION_KEY_GRADIENT) {
    code_line(code, "__device__ Range queries_seeing(Index, Index first, Index last) const {");
    code_line(code, "return {%s,",
              has_end ? "first_query([&](Index at) { return end(at) > first; })" : "0");
    code_line(code, "        %s};",
              has_start ? "first_query([&](Index at) { return start(at) > last; })" : "queries");
  } else {
    code_line(code, "__device__ Range keys_seen(Index, Index first, Index last) const {");
    code_line(code, "return {%s, %s};", has_start ? "start(first)" : "0",
              has_end ? "end(last)" : "keys");
  }
  code_line(code, "}");
}

static void write_functions(KernelWriter *writer, const AttentionCall *call) {
  write_rows(writer, "query", ROW, call->tensors[OPERAND_QUERIES]);
  write_rows(writer, "key", KEY, call->tensors[OPERAND_KEYS]);
  write_rows(writer, "value", KEY, call->tensors[OPERAND_VALUES]);
  (call->kernel == SNUG_ATTENTION_FORWARD ? write_forward_rows : write_gradient_rows)(writer, call);
  for (FormulaPart part = PART_SCORE; part < PART_COUNT; part++) {
    if (call->parts[part].stage) {
      write_part(writer, part, call->parts[part]);
    }
  }
  write_range(&writer->code, call);
}

static void open_structure(KernelWriter *writer, const AttentionCall *call) {
  static const char *const empty_rows[] = {"SNUG_EMPTY_IS_NAN", "SNUG_EMPTY_IS_ZERO",
                                           "SNUG_NAN_IS_ZERO"};
  const Node *node = writer->step->node;
  const Attention *attention = node->attributes->attention;
  SnugAttentionTiling tiling = call->tiling;
  code_line(&writer->code,
            "struct Formula : SnugFormulaWith<snug_index, %s, %" PRId64 ", %" PRId64
            ", %d, %d, %d, %d, %s, %s, %s, %s> {",
            c_element_constant(writer->context, attention->product),
            attention_width(node->inputs[OPERAND_KEYS])->high,
            attention_width(node->inputs[OPERAND_VALUES])->high, tiling.warps, tiling.warp_rows,
            tiling.step, tiling.parts, empty_rows[attention->empty_rows],
            attention->splits_gradients ? "true" : "false",
            attention->results[0].is_wanted ? "true" : "false",
            attention->results[1].is_wanted ? "true" : "false");
}

// The members have the names of the kernel's arguments, and take their values.
static void close_structure(KernelWriter *writer, const AttentionCall *call) {
  Text values = text_new(writer->context);
  for (int i = 0; i < CALL_AXES; i++) {
    text_format(&values, "%s%s", i > 0 ? ", " : "{{", kernel_dim(writer, call->axes[i].end));
  }
  text_append(&values, "}}");
  FOR_EACH (operand, writer->step->operands) {
    code_line(&writer->code, "%ssnug_%s *p%d;", operand.is_written ? "" : "const ",
              snug_element_name(operand.element), operand_at);
    text_format(&values, ", p%d", operand_at);
  }
  for (int i = 0; i < writer->text.sizes.count; i++) {
    code_line(&writer->code, "snug_index n%d;", i);
    text_format(&values, ", n%d", i);
  }
  code_line(&writer->code, "};");
  code_line(&writer->code, "const Formula formula = {%s};", text_string(&values));
}

KernelText cuda_attention_text(const Program *program, const Step *step) {
  static const char *const kernels[] = {"forward", "query_gradient", "key_gradient"};
  AttentionCall *call = step->attention;
  KernelWriter writer = kernel_writer_new(program, step);
  open_structure(&writer, call);
  write_functions(&writer, call);
  close_structure(&writer, call);
  code_line(&writer.code, "snug_attention_%s(formula);",
            call->merges ? "merge" : kernels[call->kernel]);

  int64_t most = 0;
  const Dim *threads = dim_scale(call->blocks, call->threads);
  cuda_note_magnitude(&most, &threads);
  attention_call_walk_dims(call, cuda_note_magnitude, &most);
  Code head = {text_new(writer.context), 1};
  cuda_write_arguments(&writer, &head, most);
  writer.text.threads = call->threads;
  writer.text.takes_all_registers = true;
  return kernel_writer_finish(&writer, &head);
}
