// Reads a tensor network off the graph. The result's axes get labels, and each node passes those on
// to its operands, with new ones for the axes that it sums over.
#include "passes/analysis/inspect.h"
#include "passes/associate/associate.h"

typedef struct Finder {
  Context *context;
  Network *network;
  const bool *is_inner;
  Map seen;              // The nodes that have been taken in.
  int same[MOST_LABELS]; // A union-find of the labels that a diagonal matrix makes equal.
  LabelSet sums;         // The labels of the sums around the node that is being taken in.
  bool has_failed;
} Finder;

// Whether a gather or a scatter goes along the whole diagonal of its table's first two axes.
static bool picks_diagonal(const Node *node, int first_index) {
  Shape table = node->inputs[0]->type.shape;
  bool picks = node->operand_count == first_index + 2 && node->attributes->batch_rank == 0;
  for (int axis = 0; picks && axis < 2; axis++) {
    const Value *index = value_under(node->inputs[first_index + axis], &op_check_index);
    picks = value_is(index, &op_iota) && dim_is(index->node->attributes->dim, 0) &&
            index->type.element == SNUG_I64 &&
            shape_equal(index->type.shape, shape_part(table, axis, axis + 1));
  }
  return picks && table.dims[0] == table.dims[1];
}

static bool only_relabels(const Node *node) {
  return node->op == &op_transpose || node->op == &op_broadcast ||
         (node->op == &op_reshape && !node_regroups(node));
}

bool node_is_multilinear(const Node *node) {
  const Op *op = node->op;
  Element element = node->result_count == 1 ? node->results[0]->type.element : SNUG_BOOL;
  // Each 16-bit value is a rounding that the program has asked for.
  if (element == SNUG_BOOL || snug_element_is_half(element)) {
    return false;
  }
  return only_relabels(node) || op == &op_negative ||
         (op == &op_contract && !node->attributes->kernel) ||
         (op == &op_multiply && node->inputs[0] != node->inputs[1]) ||
         (op == &op_divide && node->inputs[1]->type.shape.rank == 0) ||
         (op == &op_reduce && node->attributes->combiner == COMBINE_SUM) ||
         (op == &op_gather && picks_diagonal(node, 1)) ||
         (op == &op_scatter && value_is_zeros(node->inputs[0]) && picks_diagonal(node, 2));
}

static bool is_stretched(const Value *value) {
  return value_is(value, &op_broadcast) &&
         shape_bound(value->node->inputs[0]->type.shape) < shape_bound(value->type.shape);
}

bool node_expands(const Node *node) {
  return node->op == &op_contract || node->op == &op_scatter ||
         (node->op == &op_multiply && is_stretched(node->inputs[0]) &&
          is_stretched(node->inputs[1]));
}

static int new_label(Finder *finder, const Dim *length) {
  Network *network = finder->network;
  finder->has_failed |= network->label_count == MOST_LABELS;
  if (dim_is(length, 1) || finder->has_failed) {
    return NO_LABEL;
  }
  finder->same[network->label_count] = network->label_count;
  network->lengths[network->label_count] = length;
  return network->label_count++;
}

static int new_summed_label(Finder *finder, const Dim *length) {
  int label = new_label(finder, length);
  finder->sums |= label_bit(label);
  return label;
}

static int first_label(const Finder *finder, int label) {
  while (label != NO_LABEL && finder->same[label] != label) {
    label = finder->same[label];
  }
  return label;
}

// Narrow and quantised operands, and windows, have kernels of their own, which read them as they
// lie.
static bool has_own_kernels(const Value *value) {
  bool has = value_is_decoded(value) || value_is_widened(value);
  for (; value_is_view(value); value = value->node->inputs[0]) {
    has |= value_is(value, &op_unfold);
  }
  const Node *scaled = value_is(value, &op_multiply) ? value->node : NULL;
  for (int i = 0; scaled && i < scaled->operand_count; i++) {
    has |= value_is_decoded(scaled->inputs[i]) || value_is_widened(scaled->inputs[i]);
  }
  return has;
}

static void add_factor(Finder *finder, Labelled factor) {
  Network *network = finder->network;
  finder->has_failed |= network->factor_count == MOST_FACTORS;
  if (!finder->has_failed) {
    network->factors[network->factor_count++] = factor;
  }
}

static void add_scaling(Finder *finder, const Op *op, Value *scalar) {
  PUSH(finder->context, finder->network->scalings, (Scaling){op, scalar, finder->sums});
}

static void take_node(Finder *finder, Labelled x);

static void take_value(Finder *finder, Labelled x) {
  const Node *node = x.value->node;
  if (finder->has_failed) {
    return;
  }
  if (x.value->type.shape.rank == 0) {
    add_scaling(finder, &op_multiply, x.value);
  } else if (finder->is_inner[x.value->id] ||
             (node && only_relabels(node) && !finder->is_inner[node->inputs[0]->id])) {
    take_node(finder, x);
  } else {
    finder->has_failed = has_own_kernels(x.value);
    add_factor(finder, x);
  }
}

// The operand of a node that `only_relabels`.
static Labelled relabelled(Labelled x) {
  const Node *node = x.value->node;
  Labelled operand = {.value = node->inputs[0]};
  Shape from = operand.value->type.shape;
  for (int axis = 0, next = 0; axis < from.rank; axis++) {
    if (node->op == &op_transpose) {
      operand.labels[node->attributes->permutation[axis]] = x.labels[axis];
    } else if (dim_is(from.dims[axis], 1)) {
      operand.labels[axis] = NO_LABEL;
    } else if (node->op == &op_broadcast) {
      operand.labels[axis] = x.labels[axis + x.value->type.shape.rank - from.rank];
    } else {
      while (x.labels[next] == NO_LABEL) {
        next++;
      }
      operand.labels[axis] = x.labels[next++];
    }
  }
  return operand;
}

static void take_contraction(Finder *finder, Labelled x) {
  ContractShape shape = contract_shape(x.value->node);
  int batch = shape.batch.rank;
  int rows_end = batch + shape.rows.rank;
  Labelled left = x;
  Labelled right = x;
  left.value = x.value->node->inputs[0];
  right.value = x.value->node->inputs[1];
  for (int i = 0; i < shape.depth.rank; i++) {
    left.labels[rows_end + i] = right.labels[batch + i] =
        new_summed_label(finder, shape.depth.dims[i]);
  }
  for (int i = 0; i < shape.columns.rank; i++) {
    right.labels[batch + shape.depth.rank + i] = x.labels[rows_end + i];
  }
  take_value(finder, left);
  take_value(finder, right);
}

static Labelled summed_operand(Finder *finder, Labelled x) {
  Labelled terms = {.value = x.value->node->inputs[0]};
  Shape shape = terms.value->type.shape;
  for (int axis = 0, next = 0; axis < shape.rank; axis++) {
    bool is_summed = x.value->node->attributes->axes >> axis & 1;
    terms.labels[axis] = is_summed ? new_summed_label(finder, shape.dims[axis]) : x.labels[next++];
  }
  return terms;
}

// The matrix of which `x` is the diagonal.
static Labelled gathered_matrix(Labelled x) {
  Labelled matrix = {x.value->node->inputs[0], {x.labels[0]}};
  for (int axis = 0; axis < x.value->type.shape.rank; axis++) {
    matrix.labels[axis + 1] = x.labels[axis];
  }
  return matrix;
}

// The diagonal of `x`, which is 0 elsewhere.
static Labelled scattered_diagonal(Finder *finder, Labelled x) {
  Labelled diagonal = {.value = x.value->node->inputs[1]};
  for (int axis = 1; axis < x.value->type.shape.rank; axis++) {
    diagonal.labels[axis - 1] = x.labels[axis];
  }
  if (x.labels[0] != NO_LABEL) {
    finder->same[first_label(finder, x.labels[1])] = first_label(finder, x.labels[0]);
  }
  return diagonal;
}

static void take_elementwise(Finder *finder, Labelled x) {
  const Node *node = x.value->node;
  if (node->op != &op_multiply) {
    add_scaling(finder, node->op, node->op == &op_divide ? node->inputs[1] : NULL);
  }
  for (int i = 0; i < (node->op == &op_multiply ? 2 : 1); i++) {
    x.value = node->inputs[i];
    take_value(finder, x);
  }
}

static void take_node(Finder *finder, Labelled x) {
  const Node *node = x.value->node;
  if (only_relabels(node)) {
    take_value(finder, relabelled(x));
    return;
  }
  // A value that meets itself makes a sum of squares, which in another order could be negative.
  finder->has_failed |= map_get(&finder->seen, node) != NULL;
  map_put(finder->context, &finder->seen, node, finder);
  LabelSet outer_sums = finder->sums;
  if (node->op == &op_contract) {
    take_contraction(finder, x);
  } else if (node->op == &op_reduce) {
    take_value(finder, summed_operand(finder, x));
  } else if (node->op == &op_gather) {
    take_value(finder, gathered_matrix(x));
  } else if (node->op == &op_scatter) {
    take_value(finder, scattered_diagonal(finder, x));
  } else {
    take_elementwise(finder, x);
  }
  finder->sums = outer_sums;
}

// Gives equal labels one number, and returns the tensor's. It may have none twice.
static LabelSet settle_labels(Finder *finder, Labelled *x) {
  LabelSet all = 0;
  for (int axis = 0; axis < x->value->type.shape.rank; axis++) {
    int label = x->labels[axis] = first_label(finder, x->labels[axis]);
    LabelSet bit = label_bit(label);
    finder->has_failed |= (all & bit) != 0;
    all |= bit;
  }
  return all;
}

Network *network_find(Context *context, Value *result, const bool *is_inner) {
  Network *network = NEW(context, Network);
  Finder finder = {.context = context, .network = network, .is_inner = is_inner};
  network->result.value = result;
  for (int axis = 0; axis < result->type.shape.rank; axis++) {
    network->result.labels[axis] = new_label(&finder, result->type.shape.dims[axis]);
  }
  take_node(&finder, network->result);
  settle_labels(&finder, &network->result);
  LabelSet present = 0;
  for (int i = 0; i < network->factor_count; i++) {
    present |= settle_labels(&finder, &network->factors[i]);
  }
  // Along these axes everything was broadcast.
  for (int label = 0; label < network->label_count; label++) {
    if (!(present >> label & 1) && finder.same[label] == label) {
      add_factor(&finder, (Labelled){NULL, {label}});
    }
  }
  return finder.has_failed || network->factor_count == 0 ? NULL : network;
}
