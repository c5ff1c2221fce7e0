// The descriptors are complete, and their axis rules and index maps tell the truth: each is put to
// work on sample nodes and compared with the reference evaluation.
#include <math.h>

#include "ir/attention.h"
#include "tests/unit/graph_bench.h"

static void every_descriptor_has_its_rules(Bench *bench) {
  (void)bench;
  for (const Op *const *at = all_ops; *at; at++) {
    const Op *op = *at;
    for (const Op *const *earlier = all_ops; earlier < at; earlier++) {
      assert_string_not_equal((*earlier)->name, op->name);
    }
    assert_true(op->infer && op->axes && op->evaluate);
    assert_true(op->gradient || op == &op_mix || op == &op_contract_or_mix ||
                op->class == CLASS_ATTENTION || op->class == CLASS_COLLECTIVE ||
                op == &op_quantized_contract ||
                op == &op_quantized_contract_across || // Later passes make those,
                op->class == CLASS_DECODE);            // and these have integers on one side.
    assert_int_equal(op->source_index != NULL, op->class == CLASS_VIEW || op == &op_require);
    assert_int_equal(op->apply && op->partial && op->arity && op->takes,
                     op->class == CLASS_ELEMENTWISE);
  }
}

// Small numbers below `limit`, with repeats and in no order.
static Value *scrambled(Bench *bench, Element element, Shape shape, int limit) {
  int64_t count = shape_count(bench->module->dims, shape)->constant;
  void *data = NEW_ARRAY(&bench->context, int64_t, count);
  for (int64_t at = 0; at < count; at++) {
    Scalar seeds[] = {{.integer = bench->builder->function->node_count}, {.integer = at}};
    Scalar value = {.integer = (op_hash.apply(SNUG_U64, seeds).integer & INT32_MAX) % limit};
    scalar_store(element, data, at, scalar_cast(SNUG_I64, element, value));
  }
  return build_constant(bench->builder, (Type){element, shape}, data);
}

#define REALS(bench, ...) scrambled(bench, SNUG_F64, SHAPE(bench, __VA_ARGS__), 9)
#define PICKS(bench, ...) scrambled(bench, SNUG_I64, SHAPE(bench, __VA_ARGS__), 4)

static void add_elementwise_samples(Bench *bench) {
  for (const Op *const *op = all_ops; *op; op++) {
    if ((*op)->class != CLASS_ELEMENTWISE) {
      continue;
    }
    Element element = (*op)->takes & TAKES_FLOAT ? SNUG_F64 : SNUG_U64;
    Value *operands[] = {
        scrambled(bench, *op == &op_where ? SNUG_BOOL : element, SHAPE(bench, 4, 2), 3),
        scrambled(bench, element, (Shape){0}, 9), scrambled(bench, element, SHAPE(bench, 4, 2), 9)};
    builder_add(bench->builder, *op, operands, (*op)->arity, NULL);
  }
}

static void add_view_samples(Bench *bench) {
  Builder *builder = bench->builder;
  build_broadcast(builder, REALS(bench, 4, 1, 2), SHAPE(bench, 2, 4, 6, 2));
  build_transpose(builder, REALS(bench, 2, 4, 6), (int[]){1, 2, 0});
  build_reshape(builder, REALS(bench, 4, 1, 6, 2), SHAPE(bench, 1, 2, 2, 12, 1));
  build_reshape(builder, REALS(bench, 4, 6), SHAPE(bench, 6, 4));
  build_reshape(builder, REALS(bench, 2, 3, 4), SHAPE(bench, 6, 2, 2));
  build_reshape(builder, REALS(bench, 1, 1), (Shape){0});
  build_slice(builder, REALS(bench, 4, 6, 4, 4), SHAPE(bench, 4, 2, 4, 2),
              SHAPE(bench, 0, 1, 3, 0).dims, (int64_t[]){1, 3, -1, 1});
  build_unfold(builder, REALS(bench, 2, 8, 4), 1, length_of(bench, 2), 3, 2);
}

static void add_moving_samples(Bench *bench) {
  Builder *builder = bench->builder;
  build_iota(builder, (Type){SNUG_F32, SHAPE(bench, 6)}, length_of(bench, 5));
  build_update(builder, REALS(bench, 4, 6, 2), REALS(bench, 4, 2, 2), SHAPE(bench, 0, 1, 1).dims,
               (int64_t[]){1, 2, -1});
  build_concat(builder, (Value *[]){REALS(bench, 2, 2, 4), REALS(bench, 2, 4, 4)}, 2, 1);
  build_check_index(builder, PICKS(bench, 2, 4), length_of(bench, 4), true);
  Value *indices[] = {PICKS(bench, 2, 6), PICKS(bench, 2, 6)};
  build_gather(builder, REALS(bench, 2, 4, 4, 6), indices, 2, 1);
  build_gather(builder, REALS(bench, 4, 2), indices, 1, 0);
  build_scatter(builder, REALS(bench, 2, 4, 4, 2), REALS(bench, 2, 6, 2), indices, 2, 1,
                COMBINE_NONE);
  build_scatter(builder, REALS(bench, 4, 2), REALS(bench, 2, 6, 2), indices, 1, 0, COMBINE_SUM);
  build_pack(builder, REALS(bench, 4, 6), (Layout){4, 0, 1, 0});
  builder_add(builder, &op_require, (Value *[]){REALS(bench, 2, 4)}, 1,
              &(Attributes){.starts = SHAPE(bench, 1, 2).dims});
}

static void add_reducing_samples(Bench *bench) {
  Builder *builder = bench->builder;
  for (Combiner combiner = COMBINE_SUM; combiner <= COMBINE_LOG_SUM_EXP; combiner++) {
    build_reduce(builder, REALS(bench, 2, 4, 2), 5, combiner);
    build_cumulative(builder, REALS(bench, 2, 6, 2), 1, combiner);
  }
  build_contract(builder, REALS(bench, 2, 4, 2, 6, 2), REALS(bench, 2, 6, 2, 4), 1, 2);
  build_contract(builder, REALS(bench, 4), REALS(bench, 2), 0, 0);
  static const Mixture mixture = {2, 3, {{1, 0, -2}, {0.5, 3, 1}}};
  build_mix(builder, REALS(bench, 2, 3, 4, 3), 1 << 1 | 1 << 3, &mixture);
  Value *mixes = build_binary(builder, &op_less, REALS(bench, 4, 6), REALS(bench, 4, 6));
  build_contract_or_mix(builder, NULL, REALS(bench, 4, 6, 2, 3), REALS(bench, 3, 2),
                        REALS(bench, 4, 3, 6, 2), mixes, 1 << 1, &mixture);
  build_topk(builder, REALS(bench, 2, 12), length_of(bench, 3), false);
  const Node *best = build_topk(builder, REALS(bench, 4, 12), length_of(bench, 4), true);
  build_topk_merge(builder, best->results[0], best->results[1], REALS(bench, 4, 6), NULL,
                   length_of(bench, 12), true);
}

static void add_quantized_samples(Bench *bench) {
  Builder *builder = bench->builder;
  SnugBlockFormat format = {.length = 32, .bits = 2, .span = 32, .zero = 1};
  enum { WORDS = 3, FINITE = 0x4000 };
  build_bitcast(builder, scrambled(bench, SNUG_F32, SHAPE(bench, 4, 2), 9), SNUG_U32);
  build_dequantize(builder, scrambled(bench, SNUG_U32, SHAPE(bench, 4, 2, WORDS), FINITE), format);
  Value *operands[] = {scrambled(bench, SNUG_I8, SHAPE(bench, 2, 4, 2, 32), 9),
                       scrambled(bench, SNUG_U32, SHAPE(bench, 2, 2, WORDS, 6), 9),
                       scrambled(bench, SNUG_F32, SHAPE(bench, 2, 4, 2, 1), 9)};
  build_quantized_contract(builder, operands, COUNT_OF(operands), format, 1, NULL);
  build_quantized_contract_across(builder, scrambled(bench, SNUG_F32, SHAPE(bench, 2, 4, 6), 9),
                                  scrambled(bench, SNUG_U32, SHAPE(bench, 2, 6, 2, WORDS), 9),
                                  format, 1);
}

// A batch of 2, a group of 4, 6 queries and 3 keys. A term caps each score.
static void add_attention_samples(Bench *bench) {
  static const Attention attention = {.product = SNUG_F32,
                                      .results = {{SNUG_F64, 0, true}, {SNUG_F64, 1, true}},
                                      .parts = {3, NO_LINE, LINE_SCORE_GRADIENT, NO_LINE, NO_LINE},
                                      .line_count = 4,
                                      .lines = {{.element = SNUG_F32},
                                                {.element = SNUG_F32},
                                                {NULL, SNUG_F32, {0}},
                                                {&op_minimum, SNUG_F32, {LINE_PRODUCT, 2}}}};
  const Op *ops[] = {&op_attention, &op_attention_query_gradient, &op_attention_key_gradient};
  for (int i = 0; i < COUNT_OF(ops); i++) {
    Value *operands[] = {REALS(bench, 2, 4, 6, 2),
                         REALS(bench, 2, 3, 2),
                         REALS(bench, 2, 3, 5),
                         REALS(bench, 2, 4, 6, 5),
                         REALS(bench, 2, 4, 6, 2),
                         REALS(bench, 2, 4, 6, 1),
                         NULL};
    int count = (int[]){OPERAND_OUTPUT_GRADIENT, OPERAND_DOTS, MOST_ATTENTION_TENSORS}[i];
    operands[count] = scrambled(bench, SNUG_F32, SHAPE(bench, 2, 4, 6, 3), 9);
    builder_add(bench->builder, ops[i], operands, count + 1,
                &(Attributes){.attention = &attention});
  }
}

// The nodes of a finished entry, whose operands depend on nothing but constants.
static Nodes samples(Bench *bench) {
  add_elementwise_samples(bench);
  add_view_samples(bench);
  add_moving_samples(bench);
  add_reducing_samples(bench);
  add_quantized_samples(bench);
  add_attention_samples(bench);
  return bench_finish(bench, NULL, 0)->body->nodes;
}

static int axis_of(const int16_t *factors, int factor) {
  int found = -1;
  for (int axis = 0; axis < MAX_RANK; axis++) {
    if (factors[axis] == factor) {
      assert_int_equal(found, -1);
      found = axis;
    }
  }
  return found;
}

// The first or second half of a value along a factor, or all of it if it lacks the factor.
static Value *half_of(Bench *bench, Value *value, const int16_t *factors, int factor, int half) {
  int axis = axis_of(factors, factor);
  if (axis < 0) {
    return value;
  }
  int64_t length = value->type.shape.dims[axis]->constant;
  assert_int_equal(length % 2, 0);
  return build_slice_axis(bench->builder, value, axis, length_of(bench, half * length / 2),
                          length_of(bench, length / 2));
}

// Tiles a node as a pass would.
static const Node *tile_of(Bench *bench, const Node *node, const AxisRule *rule, int factor,
                           int half) {
  Value **operands = NEW_ARRAY(&bench->context, Value *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    Value *whole = builder_import(bench->builder, node->inputs[i]);
    operands[i] = half_of(bench, whole, rule->operands[i], factor, half);
  }
  Attributes attributes = *node->attributes;
  if (attributes.shape.rank > 0) {
    int axis = axis_of(rule->results[0], factor);
    int64_t length = attributes.shape.dims[axis]->constant / 2;
    attributes.shape = shape_with(attributes.shape, axis, length_of(bench, length));
    if (node->op == &op_iota) {
      attributes.dim = dim_offset(attributes.dim, half * length);
    }
  }
  return builder_add(bench->builder, node->op, operands, node->operand_count, &attributes);
}

// Puts a result together from those of the two tiles, in the way that the rule promises.
static Value *joined(Bench *bench, const Node *node, const AxisRule *rule, int factor, int result) {
  Builder *builder = bench->builder;
  const Node *tiles[] = {tile_of(bench, node, rule, factor, 0),
                         tile_of(bench, node, rule, factor, 1)};
  Value *parts[] = {tiles[0]->results[result], tiles[1]->results[result]};
  int axis = axis_of(rule->results[result], factor);
  assert_int_equal(axis < 0, rule->kinds[factor] == FACTOR_REDUCED);
  if (axis < 0 && rule->combiner == COMBINE_TOP_K) {
    Shape tile = tiles[0]->inputs[0]->type.shape;
    Value *offset = bench_integer(bench, tile.dims[tile.rank - 1]->constant);
    Value *indices = build_binary(builder, &op_add, tiles[1]->results[1], offset);
    return build_topk_merge(builder, tiles[0]->results[0], tiles[0]->results[1],
                            tiles[1]->results[0], indices, NULL, node->attributes->largest)
        ->results[result];
  }
  if (axis < 0 && node->op->base_count > 0) {
    Value **operands = COPY_ARRAY(&bench->context, Value *, tiles[1]->inputs, node->operand_count);
    operands[0] = parts[0];
    return builder_add_like(builder, node, operands, NULL)->results[0];
  }
  if (axis < 0) {
    return build_binary(builder, combiner_op(rule->combiner), parts[0], parts[1]);
  }
  if (rule->kinds[factor] == FACTOR_SEQUENTIAL) {
    Shape shape = parts[0]->type.shape;
    Value *last = build_slice_axis(builder, parts[0], axis, dim_offset(shape.dims[axis], -1),
                                   length_of(bench, 1));
    parts[1] = build_binary(builder, combiner_op(rule->combiner),
                            build_broadcast(builder, last, shape), parts[1]);
  }
  return build_concat(builder, parts, 2, axis);
}

static void assert_same_values(Bench *bench, const Node *node, Value *whole, Value *tiled) {
  assert_true(type_equal(whole->type, tiled->type));
  const Tensor *outputs = RUN(bench, build_cast(bench->builder, whole, SNUG_F64),
                              build_cast(bench->builder, tiled, SNUG_F64));
  bench->module->functions.count--;
  for (int64_t at = 0; at < outputs[0].count; at++) {
    double a = scalar_load(SNUG_F64, outputs[0].data, at).real;
    double b = scalar_load(SNUG_F64, outputs[1].data, at).real;
    if (!(a == b || fabs(a - b) < 1e-12 || (isnan(a) && isnan(b)))) {
      fail_msg("a tiled %s gives %g and not %g", node->op->name, b, a);
    }
  }
}

static bool is_single(const Node *node, const AxisRule *rule, int factor) {
  int axis = axis_of(rule->results[0], factor);
  return axis >= 0 && dim_is(node->results[0]->type.shape.dims[axis], 1);
}

static void tiles_give_the_values_of_the_whole(Bench *bench) {
  Map tiled = {0};
  Nodes nodes = samples(bench);
  FOR_EACH (node, nodes) {
    AxisRule rule = *node_axis_rule(bench->module, node);
    for (int factor = 0; factor < rule.factor_count; factor++) {
      bool can_tile = rule.kinds[factor] != FACTOR_WHOLE && !is_single(node, &rule, factor);
      for (int i = 0; can_tile && i < node->result_count; i++) {
        Value *whole = builder_import(bench->builder, node->results[i]);
        assert_same_values(bench, node, whole, joined(bench, node, &rule, factor, i));
        map_put(&bench->context, &tiled, node->op, node);
      }
    }
  }
  for (const Op *const *op = all_ops; *op; op++) {
    // The rule of a loop or a branch is made of those of its nodes.
    if (!map_get(&tiled, *op) && (*op)->axes != op_constant.axes && (*op)->axes != op_loop.axes) {
      fail_msg("no sample tests the axis rule of %s", (*op)->name);
    }
  }
}

// The factors of the first operand and of the result, a letter for each axis and "." for none.
static const char *rule_text(Bench *bench, const Value *result) {
  AxisRule rule = *node_axis_rule(bench->module, result->node);
  Text text = text_new(&bench->context);
  for (int axis = 0; axis < result->node->inputs[0]->type.shape.rank; axis++) {
    text_format(&text, "%c", ".abcdef"[rule.operands[0][axis] + 1]);
  }
  text_append(&text, "->");
  for (int axis = 0; axis < result->type.shape.rank; axis++) {
    text_format(&text, "%c", ".abcdef"[rule.results[0][axis] + 1]);
  }
  return text_string(&text);
}

static void a_reshape_pairs_axes_that_begin_together(Bench *bench) {
  Builder *builder = bench->builder;
  Value *x = REALS(bench, 4, 1, 6, 2);
  assert_string_equal(rule_text(bench, build_reshape(builder, x, SHAPE(bench, 1, 2, 2, 12, 1))),
                      "a.b.->.a.b.");
  const Dim *batch = symbol_new(bench->module->dims, SYMBOL_INPUT, "B", 1, 8)->dim;
  Value *rows = builder_parameter(
      builder, (Type){SNUG_F32, shape_with(SHAPE(bench, 0, 5), 0, dim_scale(batch, 3))}, "rows");
  Value *split = build_reshape(builder, rows, shape_with(SHAPE(bench, 3, 0, 5), 1, batch));
  assert_string_equal(rule_text(bench, split), "ab->a.b");
}

static void index_maps_name_the_elements_that_views_give(Bench *bench) {
  DimTable *dims = bench->module->dims;
  add_view_samples(bench);
  Nodes nodes = bench_finish(bench, NULL, 0)->body->nodes;
  FOR_EACH (node, nodes) {
    if (node->op->class != CLASS_VIEW) {
      continue;
    }
    const Tensor *tensors = RUN(bench, builder_import(bench->builder, node->inputs[0]),
                                builder_import(bench->builder, node->results[0]));
    for (int64_t at = 0; at < tensors[1].count; at++) {
      Shape index = shape_index(dims, node->results[0]->type.shape, length_of(bench, at));
      Shape source = node->op->source_index(bench->module, node, index);
      int64_t position = shape_position(dims, node->inputs[0]->type.shape, source)->constant;
      assert_true(scalar_load(SNUG_F64, tensors[0].data, position).real ==
                  scalar_load(SNUG_F64, tensors[1].data, at).real);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BENCH_TEST(every_descriptor_has_its_rules),
      BENCH_TEST(tiles_give_the_values_of_the_whole),
      BENCH_TEST(a_reshape_pairs_axes_that_begin_together),
      BENCH_TEST(index_maps_name_the_elements_that_views_give),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
