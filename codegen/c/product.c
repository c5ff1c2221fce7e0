// Writes the call of the GEMM for one block of a product, on a CPU.
#include <inttypes.h>

#include "codegen/c/kernel.h"
#include "ir/block_format.h"

static void write_size(KernelWriter *writer, const char *field, const Dim *dim) {
  code_line(&writer->code, ".%s = %s,", field, kernel_dim(writer, dim));
}

static void write_pointer(KernelWriter *writer, const char *field, Address address) {
  code_line(&writer->code, ".%s = p%d + (%s),", field, address.operand,
            kernel_dim(writer, address.position));
}

static void write_offsets(KernelWriter *writer, const char *name, Offsets offsets) {
  code_line(&writer->code, "int64_t %s[%" PRId64 "];", name, offsets.axis.end->high);
  kernel_open_loop(writer, offsets.axis, false);
  code_line(&writer->code, "%s[%s] = %s;", name, offsets.axis.symbol->name,
            kernel_dim(writer, offsets.offset));
  code_line(&writer->code, "}");
}

// A kernel for rounded activations counts the depth in their chunks.
static const Product *counted_in_chunks(Context *context, const Product *elements) {
  Product *product = COPY_ARRAY(context, Product, elements, 1);
  const Dim *chunk = dim_constant(product->depth->table, SNUG_CHUNK);
  product->depth = dim_floor_divide(product->depth, chunk);
  product->a_row_stride = dim_floor_divide(product->a_row_stride, chunk);
  return product;
}

void kernel_write_product(KernelWriter *writer, const Product *product) {
  product = product->a_scales_stride ? counted_in_chunks(writer->context, product) : product;
  if (product->a_rows.offset) {
    write_offsets(writer, "a_rows", product->a_rows);
    write_offsets(writer, "a_runs", product->a_runs);
  }
  if (product->format) {
    code_line(&writer->code, "static const SnugBlockFormat format = %s;",
              block_format_initializer(writer->context, product->format));
  }
  if (product_is_small(product)) {
    code_line(&writer->code, "%s(%d, %" PRId64 ", &(SnugProduct){", product->kernel->inline_name,
              (int)snug_element_bytes(product->kernel->result), product->rows->high);
  } else {
    code_line(&writer->code, "%s(&(SnugProduct){", product->kernel->name);
  }
  write_size(writer, "rows", product->rows);
  write_size(writer, "columns", product->columns);
  write_size(writer, "depth", product->depth);
  write_pointer(writer, "a", product->a);
  write_size(writer, "a_row_stride", product->a_row_stride);
  write_size(writer, "a_depth_stride", product->a_depth_stride);
  write_pointer(writer, "b", product->b);
  write_size(writer, "b_depth_stride", product->b_depth_stride);
  write_size(writer, "b_column_stride", product->b_column_stride);
  if (product->b_panel_stride) {
    write_size(writer, "b_panel_stride", product->b_panel_stride);
  }
  if (product->is_b_plain) {
    code_line(&writer->code, ".is_b_plain = true,");
  }
  write_pointer(writer, "c", product->c);
  write_size(writer, "c_row_stride", product->c_row_stride);
  if (product->destination.position) {
    write_pointer(writer, "destination", product->destination);
    write_size(writer, "destination_row_stride", product->destination_row_stride);
  }
  if (product->rounds_c) {
    code_line(&writer->code, ".rounds_c = true,");
  }
  if (product->a_rows.offset) {
    code_line(&writer->code, ".a_rows = a_rows,");
    code_line(&writer->code, ".a_runs = a_runs,");
    write_size(writer, "run_length", product->run_length);
  }
  if (product->has_workspace) {
    code_line(&writer->code, ".workspace = (float *)p%d,", writer->step->operands.count - 1);
  }
  if (product->stages_a) {
    code_line(&writer->code, ".stages_a = true,");
  }
  if (product->format) {
    code_line(&writer->code, ".format = &format,");
  }
  if (product->a_scales_stride) {
    write_pointer(writer, "a_scales", product->a_scales);
    write_size(writer, "a_scales_stride", product->a_scales_stride);
  }
  code_line(&writer->code, "});");
}
