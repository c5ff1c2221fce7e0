// Prefetches the lines that a CPU's map is about to write.
//
// The arena is reused, so the lines that one thread writes were often last written by another. A
// processor fetches ahead for loads by itself, but hardly for stores. Between cores that share no
// cache, a prefetch makes them three times as fast.
#include "codegen/c/stage.h"
#include "support/sizes.h"

enum {
  AHEAD_BYTES = 1 << 10,
  LONG_RUN_BYTES = 16 << 10,
  SMALL_BUFFER_BYTES = 32 << 10,
  NARROW_VECTOR_BYTES = 16, // So many of these share a line that the prefetches would be a burden.
};

static bool may_be_far(const StageWriter *writer, Operand operand) {
  const KernelWriter *kernel = writer->kernel;
  const Product *product = kernel->step->kernel->product;
  return kernel->target->kind == TARGET_CPU && kernel->target->max_threads > 1 &&
         operand.buffer->space == SPACE_ARENA && operand.buffer->bytes > SMALL_BUFFER_BYTES &&
         writer->width * snug_element_bytes(operand.element) > NARROW_VECTOR_BYTES &&
         !(product && product->destination.position);
}

// The loop around that of the vectors, or null.
static const Symbol *outer_symbol(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  Axes rows = writer->kernel->step->kernel->rows;
  if (stage->vector_axis > 0) {
    return stage->axes.items[stage->vector_axis - 1].symbol;
  }
  return rows.count > 0 ? LAST(rows).symbol : NULL;
}

// In elements. After a short run of vectors comes the next round of the loop around it.
static const Dim *distance_ahead(const StageWriter *writer, const Dim *position, int64_t bytes) {
  const Stage *stage = writer->stage;
  int64_t run =
      size_multiply(axis_bound(stage->axes.items[stage->vector_axis]), bytes * stage->stores.count);
  const Symbol *outer = run <= LONG_RUN_BYTES ? outer_symbol(writer) : NULL;
  const Dim *stride = outer ? dim_coefficient(position, outer) : NULL;
  return stride ? dim_scale(stride, size_ceil_divide(AHEAD_BYTES, size_max(run, 1)))
                : dim_constant(position->table, AHEAD_BYTES / bytes);
}

void stage_prefetch_store(const StageWriter *writer, int at) {
  Address address = writer->stage->stores.items[at].destination;
  Operand operand = writer->kernel->step->operands.items[address.operand];
  if (!writer->vector || !may_be_far(writer, operand)) {
    return;
  }
  // The fields of a record are stored together, as so many whole vectors.
  Field field = writer->stores ? writer->stores[at] : (Field){0};
  const Dim *step = dim_coefficient(address.position, writer->vector);
  if (!step || !dim_is(step, size_max(field.count, 1))) {
    return;
  }
  const Dim *distance =
      distance_ahead(writer, address.position, snug_element_bytes(operand.element));
  distance = dim_offset(distance, (int64_t)field.number * (writer->width - 1));
  code_line(writer->code, "snug_prefetch_to_write(p%d + (%s));", address.operand,
            kernel_dim(writer->kernel, dim_add(address.position, distance)));
}
