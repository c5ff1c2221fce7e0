// Attention: on a GPU, replaces a softmax and the two products around it by one primitive, and its
// gradient by two more (ir/attention.h), whose kernels never store a score.
//
// From each softmax's peak, readers.c finds all that depends on the scores, match.c checks that
// it is just attention and its gradient, and outlets.c chooses types and layouts. Here the last
// contractions are replaced, with a formula from formula.c. The old nodes are then dead code.
#include "passes/attention/attention.h"

#include "passes/analysis/inspect.h"
#include "passes/passes.h"

// A match, with what has been built for it so far.
typedef struct Site {
  const Match *match;
  const Node *forward;
  const Node *query_gradient;
  const Node *key_gradient;
} Site;

typedef struct AttentionPass {
  MaskAnalysis *masks;
  bool splits_gradients;
  Map sites; // From the last node of each outlet.
} AttentionPass;

// A result with its positions before its width, where the operands have theirs.
static Value *in_plain_order(Builder *builder, const Node *node, int number) {
  Value *result = node->results[number];
  return build_move_axis(builder, result,
                         node->attributes->attention->results[number].position_axis,
                         result->type.shape.rank - 2);
}

// A result that is no outlet.
static AttentionResult plain_result(const Match *match, bool has_keys, bool is_wanted) {
  int rows = has_keys ? 1 : match->axes.first.shape.rank;
  return (AttentionResult){SNUG_F32, match->axes.batch.shape.rank + rows - 1, is_wanted};
}

static AttentionResult result_for(const Match *match, OutletKind kind) {
  return match->outlets[kind].sum ? match->outlets[kind].result
                                  : plain_result(match, kind >= OUTLET_KEY_GRADIENT, false);
}

// Exporters scale keys after they have repeated and transposed them. The kernel would then read a
// copy of every repeat, across its rows. So this moves the scaling under those views.
static Value *scaled_first(Builder *builder, Value *value, const Node *scaling) {
  const Node *node = value->node;
  const Op *op = node ? node->op : NULL;
  if (!scaling && (op == &op_multiply || op == &op_divide) &&
      node->inputs[1]->type.shape.rank == 0) {
    return scaled_first(builder, node->inputs[0], node);
  }
  if (op == &op_transpose || op == &op_reshape || op == &op_broadcast) {
    Value *inner = scaled_first(builder, node->inputs[0], scaling);
    return inner == node->inputs[0] ? value
                                    : builder_add_like(builder, node, &inner, NULL)->results[0];
  }
  return scaling ? build_binary(builder, scaling->op, value, scaling->inputs[1]) : value;
}

static Value *tensor_for(Rewriter *rewriter, const Match *match, int operand) {
  DimTable *dims = rewriter->builder->dims;
  AxisGroup lines =
      operand == OPERAND_KEYS || operand == OPERAND_VALUES ? match->axes.second : match->axes.first;
  AxisGroup width = operand <= OPERAND_KEYS ? match->key_width : match->value_width;
  Shape shape = matrix_axes_joined(dims, (MatrixAxes){match->axes.batch, lines, width}).shape;
  Value *tensor = point_tensor(rewriter, match->tensors[operand]);
  if (tensor && operand == OPERAND_KEYS && !match_has_gradient(match)) {
    tensor = scaled_first(rewriter->builder, tensor, NULL);
  }
  return tensor ? build_broadcast(rewriter->builder, tensor, shape) : NULL;
}

// Each primitive reads the second result of those that have been built before it.
static const Node *build_primitive(Rewriter *rewriter, const Site *site, const Op *op,
                                   AttentionResult first, AttentionResult second) {
  const AttentionPass *pass = rewriter->data;
  const Match *match = site->match;
  Value *tensors[MOST_ATTENTION_TENSORS] = {NULL};
  int count = 0;
  for (; count < (site->forward ? OPERAND_STATISTICS : OPERAND_OUTPUT_GRADIENT); count++) {
    tensors[count] = tensor_for(rewriter, match, count);
    if (!tensors[count]) {
      return NULL;
    }
  }
  if (site->forward) {
    tensors[count++] = site->forward->results[1];
  }
  if (site->query_gradient) {
    tensors[count++] = site->query_gradient->results[1];
  }
  Attention *attention = NEW(rewriter->builder->context, Attention);
  attention->product = match->element;
  attention->splits_gradients = pass->splits_gradients;
  attention->empty_rows = match->empty_rows;
  attention->results[0] = first;
  attention->results[1] = second;
  return build_with_formula(rewriter, match, pass->masks, op, (Values){tensors, count, count},
                            attention);
}

// The primitive that has the outlet among its results, after those that it reads. Null if it cannot
// be built here, and the outlet then stays as it is.
static const Node *primitive_for(Rewriter *rewriter, Site *site, OutletKind kind) {
  const Match *match = site->match;
  if (!site->forward) {
    site->forward = build_primitive(rewriter, site, &op_attention, result_for(match, OUTLET_OUTPUT),
                                    plain_result(match, false, match_has_gradient(match)));
  }
  if (!site->forward || kind == OUTLET_OUTPUT) {
    return site->forward;
  }
  if (!site->query_gradient) {
    site->query_gradient =
        build_primitive(rewriter, site, &op_attention_query_gradient,
                        result_for(match, OUTLET_QUERY_GRADIENT), plain_result(match, false, true));
  }
  if (!site->query_gradient || kind == OUTLET_QUERY_GRADIENT) {
    return site->query_gradient;
  }
  if (!site->key_gradient) {
    site->key_gradient = build_primitive(rewriter, site, &op_attention_key_gradient,
                                         result_for(match, OUTLET_KEY_GRADIENT),
                                         result_for(match, OUTLET_VALUE_GRADIENT));
  }
  return site->key_gradient;
}

static Value *outlet_value(Builder *builder, const Outlet *outlet, const Node *primitive,
                           int number) {
  if (outlet->is_in_order) {
    return build_reshape(builder, primitive->results[number], outlet->last->results[0]->type.shape);
  }
  Value *value = in_plain_order(builder, primitive, number);
  if (outlet->operand == 1) {
    value = build_swap_groups(builder, value, outlet->axes.batch.shape.rank,
                              outlet->axes.first.shape.rank);
  }
  value = build_reshape(builder, value, outlet->sum->results[0]->type.shape);
  FOR_EACH (view, outlet->views) {
    value = builder_add_like(builder, view, &value, NULL)->results[0];
  }
  return value;
}

static void replace_node(Rewriter *rewriter, const Node *node) {
  const AttentionPass *pass = rewriter->data;
  Site *site = map_get(&pass->sites, node);
  OutletKind kind = OUTLET_OUTPUT;
  while (site && site->match->outlets[kind].last != node) {
    kind++;
  }
  const Node *primitive = site ? primitive_for(rewriter, site, kind) : NULL;
  if (!primitive) {
    rewrite_copy(rewriter, node);
    return;
  }
  rewrite_set(rewriter, node->results[0],
              outlet_value(rewriter->builder, &site->match->outlets[kind], primitive,
                           kind == OUTLET_VALUE_GRADIENT));
}

static bool is_peak(const Node *node) {
  Combiner combiner = node->attributes->combiner;
  return node->op == &op_reduce && (combiner == COMBINE_MAX || combiner == COMBINE_LOG_SUM_EXP);
}

static void find_site(const Uses *uses, const Node *peak, AttentionPass *pass) {
  Context *context = uses->module->context;
  Readers readers;
  Match *match = readers_find(uses, peak, &readers) ? match_find(uses, &readers) : NULL;
  readers_forget(uses, &readers);
  if (!match || !match_fit_to_kernels(match)) {
    return;
  }
  FOR_EACH (value, readers.values) {
    map_put(context, &match->readers, value, value);
  }
  Site *site = COPY_ARRAY(context, Site, &(Site){.match = match}, 1);
  for (const Outlet *outlet = match->outlets; outlet < match->outlets + OUTLET_COUNT; outlet++) {
    if (outlet->sum) {
      map_put(context, &pass->sites, outlet->last, site);
    }
  }
}

static Function *function_with_attention(const Compilation *compilation, Function *old) {
  Module *module = compilation->module;
  Function *function = function_without_dead_code(module, old);
  Uses uses = uses_new(module, function);
  // A lower precision asks for the operands of all products to be rounded.
  AttentionPass pass = {.splits_gradients = !compilation->options->rounds_products};
  Nodes nodes = function_nodes(function->arena, function);
  FOR_EACH (node, nodes) {
    if (is_peak(node)) {
      find_site(&uses, node, &pass);
    }
  }
  if (pass.sites.count == 0) {
    return old;
  }
  pass.masks = mask_analysis_new(module, function);
  return function_without_dead_code(
      module, rewrite_function(module, function, (Rewriter){.data = &pass, .node = replace_node}));
}

void pass_attention(Compilation *compilation) {
  Module *module = compilation->module;
  FOR_EACH (function, module->functions) {
    if (compilation->options->target.kind == TARGET_CUDA && function->kind == FUNCTION_ENTRY &&
        function_has(function, &op_exp) && function_has(function, &op_contract)) {
      module->functions.items[function_at] = function_with_attention(compilation, function);
    }
  }
}
