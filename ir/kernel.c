// Walks and analyses of kernels that lowering and the emitters share.
#include "ir/kernel.h"

#include "support/sizes.h"

Kernel kernel_fast_path(const Kernel *kernel) {
  Kernel usual = *kernel;
  if (kernel->fast_path) {
    usual.fast_path = NULL;
    usual.product = NULL;
    usual.stages.count = 1;
  }
  return usual;
}

int kernel_outer_batch_rank(const Kernel *kernel) {
  if (kernel->tasks.count == 0) {
    return 0;
  }
  const Symbol *last = LAST(kernel->tasks).symbol;
  bool leads_forward = dim_coefficient(kernel->product->a.position, last)->low >= 0 &&
                       dim_coefficient(kernel->product->b.position, last)->low >= 0;
  return kernel->tasks.count - leads_forward;
}

const char *kernel_shape_name(const Kernel *kernel) {
  if ((kernel->product && !kernel->fast_path) || kernel->implicit) {
    return "product";
  }
  FOR_EACH (stage, kernel->stages) {
    if (stage->combiner != COMBINE_NONE) {
      return stage->vector_axis != NO_VECTOR && stage->vector_axis < stage->kept ? "column" : "row";
    }
  }
  return "map";
}

int64_t product_stored_length(const Product *product, int64_t weights) {
  const SnugBlockFormat *format = product->format;
  return format ? size_multiply(size_ceil_divide(weights, format->length), snug_block_words(format))
                : weights;
}

bool product_is_small(const Product *product) {
  enum { SMALL_PRODUCT = 1 << 16, SHORT_SIDE = 128, TINY_SIDE = 24 }; // Multiply-adds, and lengths.
  int64_t rows = product->rows->high;
  int64_t columns = product->columns->constant;
  int64_t depth = product->depth->high;
  if (!product->kernel->inline_name || product->a_rows.offset ||
      !dim_is_constant(product->columns) || rows <= 0 || columns <= 0 || rows > SHORT_SIDE ||
      columns > SHORT_SIDE) {
    return false;
  }
  if (!dim_is_constant(product->rows)) {
    return columns <= TINY_SIDE && depth <= TINY_SIDE;
  }
  return depth <= SMALL_PRODUCT / (rows * columns) ||
         (product->is_b_plain && rows <= TINY_SIDE && columns <= TINY_SIDE);
}

void kernel_walk_dims(Kernel *kernel, void (*visit)(void *data, const Dim **dim), void *data) {
  if (kernel->fast_path) {
    visit(data, &kernel->fast_path->position);
  }
  Product *product = kernel->product;
  if (product) {
    const Dim **dims[] = {&product->rows,       &product->columns,        &product->depth,
                          &product->a.position, &product->a_row_stride,   &product->a_depth_stride,
                          &product->b.position, &product->b_depth_stride, &product->b_column_stride,
                          &product->c.position, &product->c_row_stride};
    for (int i = 0; i < COUNT_OF(dims); i++) {
      visit(data, dims[i]);
    }
    if (product->addend.position) {
      visit(data, &product->addend.position);
      visit(data, &product->addend_row_stride);
    }
    if (product->destination.position) {
      visit(data, &product->destination.position);
      visit(data, &product->destination_row_stride);
    }
    if (product->bias.position) {
      visit(data, &product->bias.position);
    }
    if (product->b_panel_stride) {
      visit(data, &product->b_panel_stride);
    }
    if (product->a_scales_stride) {
      visit(data, &product->a_scales.position);
      visit(data, &product->a_scales_stride);
    }
    if (product->a_rows.offset) {
      visit(data, &product->a_rows.axis.end);
      visit(data, &product->a_rows.offset);
      visit(data, &product->a_runs.offset);
    }
  }
  if (kernel->implicit) {
    Range *sides[] = {&kernel->implicit->rows, &kernel->implicit->columns,
                      &kernel->implicit->depth};
    for (int i = 0; i < COUNT_OF(sides); i++) {
      visit(data, &sides[i]->start);
      visit(data, &sides[i]->end);
    }
  }
  FOR_EACH (stage, kernel->stages) {
    for (int i = 0; i < stage->axes.count; i++) {
      visit(data, &stage->axes.items[i].start);
      visit(data, &stage->axes.items[i].end);
    }
    for (int i = 0; i < stage->instructions.count; i++) {
      Instruction *instruction = &stage->instructions.items[i];
      if (instruction->kind == INSTRUCTION_LOAD || instruction->dim) {
        visit(data, instruction->dim ? &instruction->dim : &instruction->address.position);
      }
      if (instruction->guard) {
        visit(data, &instruction->guard);
      }
    }
    for (int i = 0; i < stage->stores.count; i++) {
      visit(data, &stage->stores.items[i].destination.position);
    }
    if (stage->filter) {
      visit(data, &stage->filter);
    }
  }
}

Stage *stage_copy(Context *context, const Stage *stage) {
  Stage *copy = COPY_ARRAY(context, Stage, stage, 1);
  copy->axes.items = COPY_ARRAY(context, Axis, stage->axes.items, stage->axes.count);
  copy->axes.capacity = stage->axes.count;
  copy->instructions.items =
      COPY_ARRAY(context, Instruction, stage->instructions.items, stage->instructions.count);
  copy->instructions.capacity = stage->instructions.count;
  copy->stores.items = COPY_ARRAY(context, Store, stage->stores.items, stage->stores.count);
  copy->stores.capacity = stage->stores.count;
  return copy;
}

typedef struct Substitution {
  const Symbol *symbol;
  const Dim *replacement;
} Substitution;

static void substitute(void *data, const Dim **dim) {
  const Substitution *substitution = data;
  *dim = dim_substitute(*dim, substitution->symbol, substitution->replacement);
}

void stage_substitute(Stage *stage, const Symbol *symbol, const Dim *replacement) {
  kernel_walk_dims(&(Kernel){.stages = {&stage, 1, 1}}, substitute,
                   &(Substitution){symbol, replacement});
}

bool stage_keeps_order(const Stage *stage) {
  return combiner_keeps_order(stage->combiner, stage_element(stage));
}

// The most iterations that the axis can have. Intervals alone would not show that min(n, start +
// block) is at most a block past the start.
int64_t axis_bound(Axis axis) {
  if (dim_is(axis.start, 0)) {
    return size_max(axis.end->high, 0);
  }
  const Atom *atom = axis.end->term_count == 1 ? axis.end->terms[0].atoms[0] : NULL;
  if (atom && atom->dim == axis.end && atom->kind == ATOM_MIN) {
    return size_min(axis_bound((Axis){axis.symbol, axis.start, atom->left}),
                    axis_bound((Axis){axis.symbol, axis.start, atom->right}));
  }
  return size_max(dim_subtract(axis.end, axis.start)->high, 0);
}

int64_t axes_bound(Axes axes, int begin) {
  int64_t count = 1;
  for (int i = begin; i < axes.count; i++) {
    count = size_multiply(count, axis_bound(axes.items[i]));
  }
  return count;
}

const Dim *axes_count(DimTable *dims, Axes axes) {
  const Dim *count = dim_constant(dims, 1);
  FOR_EACH (axis, axes) {
    count = dim_multiply(count, axis.end);
  }
  return count;
}

static bool depends_indirectly(const Stage *stage, const Dim *dim, const bool *depends) {
  for (int i = 0; dim_mentions_kind(dim, SYMBOL_INDIRECT) && i < stage->instructions.count; i++) {
    const Symbol *bound = stage->instructions.items[i].symbol;
    if (bound && depends[i] && dim_mentions(dim, bound)) {
      return true;
    }
  }
  return false;
}

bool *stage_dependence(Context *context, const Stage *stage, const Symbol *symbol) {
  bool *depends = NEW_ARRAY(context, bool, stage->instructions.count);
  for (int at = 0; at < stage->instructions.count; at++) {
    const Instruction *instruction = &stage->instructions.items[at];
    const Dim *dim = instruction->dim ? instruction->dim : instruction->address.position;
    depends[at] = dim && (dim_mentions(dim, symbol) || depends_indirectly(stage, dim, depends));
    for (int i = 0; i < instruction->argument_count; i++) {
      depends[at] |= depends[instruction->arguments[i]];
    }
  }
  return depends;
}

const Dim *stage_dim_stride(const Stage *stage, const Dim *dim, const Symbol *symbol,
                            const bool *depends) {
  return depends_indirectly(stage, dim, depends) ? NULL : dim_coefficient(dim, symbol);
}

static bool is_steady(const Dim *dim, const Symbol *symbol, const Dim *lanes);

// A quotient by whole vectors changes only from one vector to the next.
static bool atom_is_steady(const Atom *atom, const Symbol *symbol, const Dim *lanes) {
  if (!dim_mentions(atom->dim, symbol) || atom->symbol) {
    return atom->symbol != symbol;
  }
  if (!is_steady(atom->right, symbol, lanes)) {
    return false;
  }
  const Dim *rest = dim_subtract(atom->left, symbol->dim);
  return is_steady(atom->left, symbol, lanes) ||
         (atom->kind == ATOM_FLOOR_DIVIDE && dim_exact_divide(rest, lanes) &&
          dim_exact_divide(atom->right, lanes) && is_steady(rest, symbol, lanes));
}

// Whether it has one value throughout each vector that starts at a multiple of `lanes`.
static bool is_steady(const Dim *dim, const Symbol *symbol, const Dim *lanes) {
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    for (int i = 0; i < term->atom_count; i++) {
      if (!atom_is_steady(term->atoms[i], symbol, lanes)) {
        return false;
      }
    }
  }
  return true;
}

bool stage_dim_is_contiguous(const Stage *stage, const Dim *dim, Axis axis, int lanes,
                             const bool *depends) {
  const Dim *rest = dim_subtract(dim, axis.symbol->dim);
  const Dim *width = dim_constant(dim->table, lanes);
  return !depends_indirectly(stage, dim, depends) &&
         (!dim_mentions(rest, axis.symbol) ||
          (dim_exact_divide(axis.start, width) && is_steady(rest, axis.symbol, width)));
}

Repeat instruction_repeat(const Instruction *load, Axis axis, int lanes) {
  const Dim *position = load->address.position;
  if (load->kind != INSTRUCTION_LOAD || !snug_element_is_float(load->element) ||
      load->element == SNUG_F64 || dim_mentions_kind(position, SYMBOL_INDIRECT)) {
    return (Repeat){0};
  }
  for (const Term *term = position->terms; term < position->terms + position->term_count; term++) {
    const Atom *atom = term->atom_count == 1 ? term->atoms[0] : NULL;
    if (!atom || atom->kind != ATOM_FLOOR_DIVIDE || atom->left != axis.symbol->dim ||
        !dim_is_constant(atom->right) || lanes % atom->right->constant != 0) {
      continue;
    }
    int64_t run = atom->right->constant;
    const Dim *rest = dim_subtract(position, dim_scale(atom->dim, term->coefficient));
    if (term->coefficient > 0 && term->coefficient <= run && !dim_mentions(rest, axis.symbol) &&
        dim_exact_divide(axis.start, atom->right)) {
      return (Repeat){(int)run, (int)term->coefficient};
    }
  }
  return (Repeat){0};
}

bool instruction_loads_square(const Instruction *load, const Symbol *vector, const Symbol *across) {
  if (load->kind != INSTRUCTION_LOAD ||
      dim_mentions_kind(load->address.position, SYMBOL_INDIRECT)) {
    return false;
  }
  const Dim *stride = dim_coefficient(load->address.position, vector);
  const Dim *step = dim_coefficient(load->address.position, across);
  return stride && !dim_is_in_kernel(stride) && (stride->low < 0 || stride->high > 1) && step &&
         dim_is(step, 1);
}
