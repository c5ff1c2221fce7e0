// Finds short sequences of instructions for which the target has fewer. No bit changes.
//
// A CPU's spare narrow types a trip through 32-bit lanes, or are the work of 8-bit networks: a term
// of a depthwise convolution, and the end of a quantisation. The instructions that an idiom stands
// for are left out, unless others read them.
#include <stdlib.h>

#include "codegen/c/stage.h"

// One call in place of an instruction and of `inner`, which leads up to it.
typedef struct Idiom {
  const char *function; // Null if there is none.
  int arguments[3];     // The instructions that it takes, or -1.
  int inner[2];         // Or -1.
} Idiom;

static const Instruction *applying(const StageWriter *writer, int at, const Op *op) {
  const Instruction *instruction = &writer->stage->instructions.items[at];
  return instruction->kind == INSTRUCTION_APPLY && instruction->op == op ? instruction : NULL;
}

// Whether it is a widened byte, or a constant that one could hold.
static bool is_byte(const StageWriter *writer, int at) {
  const Instruction *instructions = writer->stage->instructions.items;
  const Instruction *cast = applying(writer, at, &op_cast);
  if (cast) {
    return snug_element_bytes(instructions[cast->arguments[0]].element) == 1;
  }
  return instructions[at].kind == INSTRUCTION_CONSTANT &&
         llabs(instructions[at].constant.integer) <= UINT8_MAX;
}

static bool fits_16_bits(const StageWriter *writer, int at) {
  const Instruction *difference = applying(writer, at, &op_subtract);
  return difference ? is_byte(writer, difference->arguments[0]) &&
                          is_byte(writer, difference->arguments[1])
                    : is_byte(writer, at);
}

// sum + a * b, for factors of 16 bits.
static Idiom short_product(const StageWriter *writer, const Instruction *sum) {
  const Instruction *product = applying(writer, sum->arguments[1], &op_multiply);
  if (!product || !fits_16_bits(writer, product->arguments[0]) ||
      !fits_16_bits(writer, product->arguments[1])) {
    return (Idiom){0};
  }
  return (Idiom){"snug_add_short_product",
                 {sum->arguments[0], product->arguments[0], product->arguments[1]},
                 {sum->arguments[1], -1}};
}

// cast(round(x)), or cast(round(x) + zero) with a zero point that is a code.
static Idiom rounded_cast(const StageWriter *writer, const Instruction *cast) {
  int at = cast->arguments[0];
  const Instruction *sum = applying(writer, at, &op_add);
  const Instruction *rounding = applying(writer, sum ? sum->arguments[0] : at, &op_round);
  if (!rounding || rounding->element != SNUG_F32) {
    return (Idiom){0};
  }
  if (!sum) {
    return (Idiom){"snug_round_to_vu8", {rounding->arguments[0], -1, -1}, {at, -1}};
  }
  const Instruction *zero = &writer->stage->instructions.items[sum->arguments[1]];
  bool is_code = zero->kind == INSTRUCTION_CONSTANT && zero->constant.real >= 0 &&
                 zero->constant.real <= UINT8_MAX &&
                 zero->constant.real == (double)(int)zero->constant.real;
  return is_code ? (Idiom){"snug_round_and_add_to_vu8",
                           {rounding->arguments[0], sum->arguments[1], -1},
                           {at, sum->arguments[0]}}
                 : (Idiom){0};
}

// A select of 16-bit floats whose condition holds for all lanes or for none, as that of padding.
static Idiom whole_select(const StageWriter *writer, int at) {
  const Instruction *select = applying(writer, at, &op_where);
  if (!select || writer->varies[select->arguments[0]] || !snug_element_is_half(select->element)) {
    return (Idiom){0};
  }
  const int *arguments = select->arguments;
  return (Idiom){"snug_where_all", {arguments[0], arguments[1], arguments[2]}, {-1, -1}};
}

// abs or negative of a 16-bit float, which only changes its sign bit.
static Idiom sign_change(const StageWriter *writer, const Instruction *narrowing) {
  int at = narrowing->arguments[0];
  const Instruction *absolute = applying(writer, at, &op_abs);
  const Instruction *change = absolute ? absolute : applying(writer, at, &op_negative);
  const Instruction *widening = change ? applying(writer, change->arguments[0], &op_cast) : NULL;
  if (!widening ||
      writer->stage->instructions.items[widening->arguments[0]].element != narrowing->element) {
    return (Idiom){0};
  }
  return (Idiom){absolute ? "snug_abs_of_half" : "snug_negative_of_half",
                 {widening->arguments[0], -1, -1},
                 {at, change->arguments[0]}};
}

// The function that does an instruction's logic on bytes, or null.
static const char *logic_of_bytes(const Instruction *instruction) {
  const Op *op = instruction->kind == INSTRUCTION_APPLY ? instruction->op : NULL;
  return op == &op_and   ? "snug_and_of_bytes"
         : op == &op_or  ? "snug_or_of_bytes"
         : op == &op_xor ? "snug_xor_of_bytes"
         : op == &op_not ? "snug_not_of_bytes"
                         : NULL;
}

bool stage_is_logic(const StageWriter *writer) {
  bool is_logic =
      writer->kernel->target->kind == TARGET_CPU && writer->stage->combiner == COMBINE_NONE;
  FOR_EACH (instruction, writer->stage->instructions) {
    bool is_simple = instruction.kind == INSTRUCTION_LOAD || logic_of_bytes(&instruction);
    is_logic &= !writer->varies[instruction_at] || (instruction.element == SNUG_BOOL && is_simple);
  }
  return is_logic;
}

static Idiom idiom_at(const StageWriter *writer, int at) {
  const Instruction *instruction = &writer->stage->instructions.items[at];
  if (!writer->varies[at]) {
    return (Idiom){0};
  }
  if (writer->kernel->target->kind != TARGET_CPU) {
    return whole_select(writer, at);
  }
  if (writer->has_byte_flags && logic_of_bytes(instruction)) {
    int second = instruction->argument_count > 1 ? instruction->arguments[1] : -1;
    return (Idiom){logic_of_bytes(instruction), {instruction->arguments[0], second, -1}, {-1, -1}};
  }
  if (snug_element_is_half(instruction->element) && applying(writer, at, &op_cast)) {
    return sign_change(writer, instruction);
  }
  if (instruction->element == SNUG_I32 && applying(writer, at, &op_add)) {
    return short_product(writer, instruction);
  }
  bool quantizes = instruction->element == SNUG_U8 && applying(writer, at, &op_cast);
  return quantizes ? rounded_cast(writer, instruction) : (Idiom){0};
}

const char *stage_idiom(const StageWriter *writer, int at) {
  Idiom idiom = idiom_at(writer, at);
  if (!idiom.function) {
    return NULL;
  }
  Text text = text_new(writer->context);
  text_format(&text, "%s(", idiom.function);
  for (int i = 0; i < COUNT_OF(idiom.arguments) && idiom.arguments[i] >= 0; i++) {
    text_format(&text, "%s%s", i > 0 ? ", " : "", stage_argument(writer, idiom.arguments[i], true));
  }
  text_append(&text, ")");
  return text_string(&text);
}

bool *stage_find_absorbed(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  bool *is_absorbed = NEW_ARRAY(writer->context, bool, stage->instructions.count);
  bool *is_read = NEW_ARRAY(writer->context, bool, stage->instructions.count);
  FOR_EACH (store, stage->stores) {
    is_read[store.result] = true;
  }
  for (int at = stage->instructions.count - 1; at >= 0; at--) {
    const Instruction *instruction = &stage->instructions.items[at];
    is_absorbed[at] &= !is_read[at];
    Idiom idiom = is_absorbed[at] ? (Idiom){0} : idiom_at(writer, at);
    const int *arguments = idiom.function ? idiom.arguments : instruction->arguments;
    int count = idiom.function ? COUNT_OF(idiom.arguments) : instruction->argument_count;
    for (int i = 0; !is_absorbed[at] && i < count && arguments[i] >= 0; i++) {
      is_read[arguments[i]] = true;
    }
    for (int i = 0; idiom.function && i < COUNT_OF(idiom.inner) && idiom.inner[i] >= 0; i++) {
      is_absorbed[idiom.inner[i]] = true;
    }
  }
  return is_absorbed;
}
