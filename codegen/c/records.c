// Writes the loads and stores of a CPU's vectors whose lanes lie a fixed stride apart.
//
// Accesses to neighbouring elements, such as the coordinates of a point, are the fields of a record
// and share their trips to memory. With a short stride the records are taken apart by shuffles, and
// with a long one by transposing a square.
#include "codegen/c/stage.h"

static const char *element_at(const StageWriter *writer, Address address) {
  return string_format(writer->context, "&p%d[%s]", address.operand,
                       kernel_dim(writer->kernel, address.position));
}

static const char *declare_square(const StageWriter *writer, const char *kind, int number,
                                  Element element) {
  const char *name = string_format(writer->context, "%s%d", kind, number);
  code_line(writer->code, "SNUG_SQUARE(snug_%s, %s);", snug_element_name(element), name);
  return name;
}

static void load_square(const StageWriter *writer, int at, Address first, const char *count) {
  Element element = writer->stage->instructions.items[at].element;
  const char *name = declare_square(writer, "square", at, element);
  code_line(writer->code, "snug_load_square_%d(%s, %s, %s, %s, %s);",
            (int)snug_element_bytes(element), name, element_at(writer, first),
            kernel_dim(writer->kernel, dim_coefficient(first.position, writer->vector)),
            writer->lanes, count);
}

static const char *row_of_square(const StageWriter *writer, int at, const char *row) {
  return string_format(writer->context, "snug_load_%s(square%d[%s], SNUG_LANES)",
                       stage_suffix(writer, writer->stage->instructions.items[at].element, true),
                       at, row);
}

static bool loads_square(const StageWriter *writer, int at) {
  return writer->stage->has_squares &&
         instruction_loads_square(&writer->stage->instructions.items[at], writer->vector,
                                  LAST(writer->stage->axes).symbol);
}

void stage_write_squares(const StageWriter *writer) {
  Axis across = LAST(writer->stage->axes);
  FOR_EACH (load, writer->stage->instructions) {
    if (loads_square(writer, load_at)) {
      Address first = load.address;
      first.position = dim_substitute(first.position, across.symbol, across.start);
      load_square(writer, load_at, first,
                  kernel_dim(writer->kernel, dim_subtract(across.end, across.start)));
    }
  }
}

const char *stage_load_field(const StageWriter *writer, int at) {
  Context *context = writer->context;
  if (loads_square(writer, at)) {
    Axis across = LAST(writer->stage->axes);
    return row_of_square(
        writer, at, kernel_dim(writer->kernel, dim_subtract(across.symbol->dim, across.start)));
  }
  Field field = writer->loads[at];
  const Instruction *load = &writer->stage->instructions.items[at];
  if (field.count == 0) {
    return NULL;
  }
  Address first = {load->address.operand, dim_offset(load->address.position, -field.number)};
  if (field.stride != 0) {
    return string_format(context, "snug_load_strided_%s(%s, %d, %d, %d, %s)",
                         stage_suffix(writer, load->element, true), element_at(writer, first),
                         field.stride, field.count, field.number, writer->lanes);
  }
  if (field.leader == at) {
    load_square(writer, at, first, string_format(context, "%d", field.count));
  }
  return row_of_square(writer, field.leader, string_format(context, "%d", field.number));
}

// `values` has one for each field.
static void store_record(const StageWriter *writer, Address first, Field field,
                         const char *const *values) {
  Element element = writer->kernel->step->operands.items[first.operand].element;
  const char *type = stage_suffix(writer, element, true);
  if (field.stride != 0) {
    Text list = text_new(writer->context);
    for (int i = 0; i < field.count; i++) {
      text_format(&list, "%s%s", i > 0 ? ", " : "", values[i]);
    }
    code_line(writer->code, "snug_store_strided_%s(%s, %d, %d, (snug_%s[]){%s}, %s);", type,
              element_at(writer, first), field.stride, field.count, type, text_string(&list),
              writer->lanes);
    return;
  }
  const char *name = declare_square(writer, "stored", field.leader, element);
  for (int i = 0; i < field.count; i++) {
    code_line(writer->code, "snug_store_%s(%s[%d], %s, SNUG_LANES);", type, name, i, values[i]);
  }
  code_line(writer->code, "snug_store_square_%d(%s, %s, %s, %s, %d);",
            (int)snug_element_bytes(element), element_at(writer, first), name,
            kernel_dim(writer->kernel, dim_coefficient(first.position, writer->vector)),
            writer->lanes, field.count);
}

bool stage_store_field(const StageWriter *writer, int at) {
  const Stage *stage = writer->stage;
  Field field = writer->stores[at];
  if (field.count == 0 || field.number > 0) {
    return field.count > 0;
  }
  const char **values = NEW_ARRAY(writer->context, const char *, field.count);
  FOR_EACH (store, stage->stores) {
    Field other = writer->stores[store_at];
    if (other.count > 0 && other.leader == field.leader) {
      values[other.number] = stage_argument(writer, store.result, true);
    }
  }
  store_record(writer, stage->stores.items[at].destination, field, values);
  return true;
}
