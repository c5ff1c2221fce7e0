// The best order of a tensor network, by dynamic programming over the sets of its factors, and the
// nodes that multiply them in that order, two at a time.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/associate/associate.h"

// A bit for each factor.
typedef unsigned FactorSet;

static FactorSet all_factors(const Network *network) {
  return (1U << network->factor_count) - 1;
}

static bool is_single(FactorSet set) {
  return (set & (set - 1)) == 0;
}

static bool has_label(LabelSet set, int label) {
  return (set & label_bit(label)) != 0;
}

static int rank_of(const Labelled *x) {
  return x->value ? x->value->type.shape.rank : 1;
}

static LabelSet labels_of(const Labelled *x) {
  LabelSet set = 0;
  for (int axis = 0; axis < rank_of(x); axis++) {
    set |= label_bit(x->labels[axis]);
  }
  return set;
}

// The labels of the set's product: those that the result or another factor has too.
static LabelSet kept_labels(const Network *network, FactorSet set) {
  LabelSet inside = 0;
  LabelSet outside = labels_of(&network->result);
  for (int i = 0; i < network->factor_count; i++) {
    *(set >> i & 1 ? &inside : &outside) |= labels_of(&network->factors[i]);
  }
  return inside & outside;
}

static double length_at(const Dim *dim, const int64_t *sizes) {
  return fmax(fmin((double)dim_evaluate(dim, sizes), (double)dim->high), 1);
}

double shape_count_at(Shape shape, const int64_t *sizes) {
  double count = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    count *= length_at(shape.dims[axis], sizes);
  }
  return count;
}

static double count_at(const Network *network, LabelSet set, const int64_t *sizes) {
  double count = 1;
  for (; set; set &= set - 1) {
    count *= length_at(network->lengths[__builtin_ctzll(set)], sizes);
  }
  return count;
}

// A factor is first summed over the labels that only it has.
static double factor_work(const Network *network, FactorSet set, const int64_t *sizes) {
  LabelSet own = labels_of(&network->factors[__builtin_ctz(set)]);
  return own == kept_labels(network, set) ? 0 : MOVE_WORK * count_at(network, own, sizes);
}

static double pair_work(const Network *network, LabelSet a, LabelSet b, LabelSet result,
                        const int64_t *sizes) {
  return count_at(network, a | b, sizes) +
         MOVE_WORK * (count_at(network, a, sizes) + count_at(network, b, sizes) +
                      count_at(network, result, sizes));
}

bool network_choose_order(Context *context, Network *network, const int64_t *sizes,
                          double largest) {
  FactorSet all = all_factors(network);
  LabelSet *kept = NEW_ARRAY(context, LabelSet, all + 1);
  double *least = NEW_ARRAY(context, double, all + 1);
  network->splits = NEW_ARRAY(context, uint16_t, all + 1);
  for (FactorSet set = 1; set <= all; set++) {
    kept[set] = kept_labels(network, set);
    least[set] = is_single(set) ? factor_work(network, set, sizes) : INFINITY;
    if (set != all && count_at(network, kept[set], sizes) > largest) {
      continue;
    }
    // The first factor stays in the first part, so each split is met once.
    for (FactorSet part = (set - 1) & set; part; part = (part - 1) & set) {
      FactorSet rest = set ^ part;
      double work = least[part] + least[rest];
      if (!(part & set & -set) || work >= least[set] ||
          __builtin_popcountll(kept[part] | kept[rest]) > MAX_RANK) {
        continue;
      }
      work += pair_work(network, kept[part], kept[rest], kept[set], sizes);
      network->splits[set] = work < least[set] ? (uint16_t)part : network->splits[set];
      least[set] = fmin(least[set], work);
    }
  }
  return isfinite(least[all]);
}

static double set_work(const Network *network, FactorSet set, const int64_t *sizes) {
  if (is_single(set)) {
    return factor_work(network, set, sizes);
  }
  FactorSet part = network->splits[set];
  return set_work(network, part, sizes) + set_work(network, set ^ part, sizes) +
         pair_work(network, kept_labels(network, part), kept_labels(network, set ^ part),
                   kept_labels(network, set), sizes);
}

double network_work(const Network *network, const int64_t *sizes) {
  return set_work(network, all_factors(network), sizes);
}

// Labels in an order.
typedef struct LabelList {
  int labels[MAX_RANK];
  int count;
} LabelList;

// Appends the tensor's labels that are in the set.
static LabelList with_labels(LabelList list, const Labelled *x, LabelSet set) {
  for (int axis = 0; axis < rank_of(x); axis++) {
    if (has_label(set, x->labels[axis])) {
      list.labels[list.count++] = x->labels[axis];
    }
  }
  return list;
}

static Labelled labelled(Value *value, LabelList list) {
  Labelled x = {.value = value};
  for (int axis = 0; axis < list.count; axis++) {
    x.labels[axis] = list.labels[axis];
  }
  return x;
}

static Shape shape_of(DimTable *dims, const Network *network, LabelList list) {
  const Dim *lengths[MAX_RANK];
  for (int axis = 0; axis < list.count; axis++) {
    lengths[axis] = network->lengths[list.labels[axis]];
  }
  return shape_new(dims, lengths, list.count);
}

// The list has just the tensor's labels.
static Value *arranged(Builder *builder, const Labelled *x, LabelList list) {
  int permutation[MAX_RANK] = {0};
  for (int axis = 0; axis < list.count; axis++) {
    while (x->labels[permutation[axis]] != list.labels[axis]) {
      permutation[axis]++;
    }
  }
  return build_transpose(builder, x->value, permutation);
}

static Value *build_ones(Builder *builder, Type type) {
  return build_filled(builder, type, scalar_cast(SNUG_I64, type.element, (Scalar){.integer = 1}));
}

// Without its axes of length 1, and summed over those that are not kept.
static Labelled build_factor(Rewriter *rewriter, const Network *network, const Labelled *factor,
                             LabelSet kept) {
  Builder *builder = rewriter->builder;
  LabelList own = with_labels((LabelList){0}, factor, labels_of(factor));
  Type type = {network->result.value->type.element, shape_of(builder->dims, network, own)};
  Value *value = factor->value
                     ? build_reshape(builder, rewrite_get(rewriter, factor->value), type.shape)
                     : build_ones(builder, type);
  uint32_t axes = 0;
  for (int axis = 0; axis < own.count; axis++) {
    axes |= (uint32_t)!has_label(kept, own.labels[axis]) << axis;
  }
  return labelled(axes ? build_reduce(builder, value, axes, COMBINE_SUM) : value,
                  with_labels((LabelList){0}, factor, kept));
}

// Whether `b` had better be the left operand. A vector goes on the side of a matrix that needs no
// transpose, so that networks which share such a product build the same node. Otherwise the
// result's last axis stays last.
static bool goes_left(const Network *network, const Labelled *a, const Labelled *b) {
  LabelSet shared = labels_of(a) & labels_of(b);
  if (shared && (shared == labels_of(a)) != (shared == labels_of(b))) {
    const Labelled *matrix = shared == labels_of(a) ? b : a;
    return has_label(shared, matrix->labels[rank_of(matrix) - 1]) == (matrix == b);
  }
  int rank = rank_of(&network->result);
  return rank > 0 && has_label(labels_of(a) & ~shared, network->result.labels[rank - 1]);
}

static Labelled build_pair(Builder *builder, const Network *network, const Labelled *a,
                           const Labelled *b, LabelSet kept) {
  LabelSet shared = labels_of(a) & labels_of(b);
  LabelSet depth = shared & ~kept;
  LabelList batch = with_labels((LabelList){0}, a, shared & kept);
  LabelList outer = with_labels(batch, a, ~shared);
  LabelList all = with_labels(outer, b, ~shared);
  Value *left = arranged(builder, a, with_labels(outer, a, depth));
  Value *right = arranged(builder, b, with_labels(with_labels(batch, a, depth), b, ~shared));
  if (depth) {
    return labelled(build_contract(builder, left, right, batch.count, __builtin_popcountll(depth)),
                    all);
  }
  Shape shape = shape_of(builder->dims, network, all);
  left = build_spread(builder, left, shape, axes_from(outer.count, all.count - outer.count));
  right = build_spread(builder, right, shape, axes_from(batch.count, outer.count - batch.count));
  return labelled(build_binary(builder, &op_multiply, left, right), all);
}

static Labelled build_set(Rewriter *rewriter, const Network *network, FactorSet set) {
  LabelSet kept = kept_labels(network, set);
  if (is_single(set)) {
    return build_factor(rewriter, network, &network->factors[__builtin_ctz(set)], kept);
  }
  Labelled a = build_set(rewriter, network, network->splits[set]);
  Labelled b = build_set(rewriter, network, set ^ network->splits[set]);
  return goes_left(network, &a, &b) ? build_pair(rewriter->builder, network, &b, &a, kept)
                                    : build_pair(rewriter->builder, network, &a, &b, kept);
}

// Within a sum of no terms a scalar has no effect, even if it is the 1 / 0 of a mean.
static Value *build_scaling_scalar(Rewriter *rewriter, const Network *network, Scaling scaling) {
  Builder *builder = rewriter->builder;
  Value *scalar = rewrite_get(rewriter, scaling.scalar);
  for (int label = 0; label < network->label_count; label++) {
    if (has_label(scaling.sums, label) && network->lengths[label]->low <= 0) {
      Value *length = build_iota(builder, (Type){.element = SNUG_I64}, network->lengths[label]);
      scalar = build_where(builder, build_cast(builder, length, SNUG_BOOL), scalar,
                           build_ones(builder, scalar->type));
    }
  }
  return scalar;
}

Value *network_build(Rewriter *rewriter, const Network *network) {
  Builder *builder = rewriter->builder;
  const Labelled *result = &network->result;
  Labelled product = build_set(rewriter, network, all_factors(network));
  FOR_EACH (scaling, network->scalings) {
    product.value = scaling.scalar ? build_binary(builder, scaling.op, product.value,
                                                  build_scaling_scalar(rewriter, network, scaling))
                                   : build_unary(builder, scaling.op, product.value);
  }
  LabelList order = with_labels((LabelList){0}, result, labels_of(result));
  return build_reshape(builder, arranged(builder, &product, order), result->value->type.shape);
}
