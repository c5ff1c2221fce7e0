// Associate: multiplies a chain of products in the order that takes the least work.
//
// `a @ b @ v` becomes `a @ (b @ v)`, and `trace(a @ b)` a sum of elementwise products. A value is
// *inner* if only products, sums and the like read it. Each other result of such nodes is a tensor
// network (associate.h), which is given its best order.
//
// A gradient reads the chain's inner values too, so none of them is saved unless all of their
// readers change. Networks that share inner values therefore form a *cluster*, which changes as a
// whole or not at all. A second round tries each network by itself, with shared values as they are.
//
// Floats round differently in another order, so a cluster changes only for a clear gain at the
// bounds, and with no loss at smaller sizes.
#include "passes/associate/associate.h"

#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/passes.h"

static const double CLEAR_GAIN = 1.5;

enum {
  FUSED_WORK = 2,          // For an element of a multiplication or of a sum, which needs no store.
  TRIFLING_WORK = 1 << 15, // Less than the start of a kernel.
  MOST_SYMBOLS = 4,
  SAMPLES = 4, // Of each symbol: its bounds, and sizes in equal ratios between them.
};

typedef struct Cluster {
  struct Cluster *parent; // In a union-find.
  Nodes nodes;
} Cluster;

typedef struct Associator {
  Context *scratch;
  int64_t *sizes;     // By a symbol's id.
  bool *is_inner;     // By a value's id, as are the next.
  int *factor_counts; // Of its network, or 0 if that would have nothing that expands.
  Cluster *clusters;
  Network **networks; // The one that replaces it, or null.
} Associator;

static Cluster *cluster_of(const Associator *associator, const Value *value) {
  Cluster *cluster = &associator->clusters[value->id];
  while (cluster->parent) {
    cluster->parent = cluster->parent->parent ? cluster->parent->parent : cluster->parent;
    cluster = cluster->parent;
  }
  return cluster;
}

static int *count_linear_uses(Context *context, const Function *function, Nodes nodes) {
  int *counts = NEW_ARRAY(context, int, function->value_count);
  FOR_EACH (node, nodes) {
    for (int i = 0; node_is_multilinear(node) && i < node->operand_count; i++) {
      counts[node->inputs[i]->id] += node->inputs[i]->block == node->results[0]->block;
    }
  }
  return counts;
}

// `hoist` stores a constant product unless it is larger than its operands.
static bool is_made_beforehand(const Node *node, const bool *is_constant) {
  int64_t bytes = 0;
  for (int i = 0; i < node->operand_count; i++) {
    bytes += value_bytes(value_under_views(node->inputs[i]));
  }
  return is_constant[node->results[0]->id] && !node_is_view(node) &&
         value_bytes(node->results[0]) <= bytes;
}

// A network that would be too large ends at this node's operands.
static int count_factors(Associator *associator, const Node *node) {
  bool expands = node_expands(node);
  int count = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    expands |= associator->is_inner[operand->id];
    count += associator->is_inner[operand->id] ? associator->factor_counts[operand->id]
                                               : operand->type.shape.rank > 0;
  }
  for (int i = 0; count > MOST_FACTORS && i < node->operand_count; i++) {
    associator->is_inner[node->inputs[i]->id] = false;
  }
  return count > MOST_FACTORS ? count_factors(associator, node) : expands ? count : 0;
}

static void find_clusters(Associator *associator, const Function *function, Nodes nodes,
                          bool shares) {
  Context *scratch = associator->scratch;
  const int *uses = function_use_counts(scratch, function);
  const int *linear_uses = count_linear_uses(scratch, function, nodes);
  const bool *is_constant = function_constants(scratch, function);
  Nodes members = {0};
  FOR_EACH (node, nodes) {
    if (node_is_multilinear(node) && !is_made_beforehand(node, is_constant)) {
      const Value *value = node->results[0];
      int count = associator->factor_counts[value->id] = count_factors(associator, node);
      associator->is_inner[value->id] = count > 0 && value->type.shape.rank > 0 &&
                                        linear_uses[value->id] == uses[value->id] &&
                                        (shares || uses[value->id] == 1);
      if (count > 0) {
        PUSH(scratch, members, node);
      }
    }
  }
  FOR_EACH (node, members) {
    for (int i = 0; i < node->operand_count; i++) {
      Cluster *own = cluster_of(associator, node->results[0]);
      Cluster *other = cluster_of(associator, node->inputs[i]);
      own->parent = associator->is_inner[node->inputs[i]->id] && other != own ? other : NULL;
    }
  }
  FOR_EACH (node, members) {
    Cluster *cluster = cluster_of(associator, node->results[0]);
    PUSH(scratch, cluster->nodes, node);
  }
}

// A broadcast shows more elements than are read.
static double stored_count(const Associator *associator, const Value *value) {
  return fmin(shape_count_at(value->type.shape, associator->sizes),
              shape_count_at(value_under_views(value)->type.shape, associator->sizes));
}

// As it is written. Scalings cost the same in any order.
static double node_work(const Associator *associator, const Node *node) {
  const Value *first = node->inputs[0];
  double results = stored_count(associator, node->results[0]);
  if (node->op == &op_contract) {
    return results * shape_count_at(contract_shape(node).depth, associator->sizes) +
           MOVE_WORK * (results + stored_count(associator, first) +
                        stored_count(associator, node->inputs[1]));
  }
  if (node->op == &op_reduce) {
    return FUSED_WORK * shape_count_at(first->type.shape, associator->sizes);
  }
  bool multiplies = node->op == &op_multiply && first->type.shape.rank > 0 &&
                    node->inputs[1]->type.shape.rank > 0;
  return multiplies ? FUSED_WORK * results : 0;
}

// The most elements that the cluster stores in one value.
static double largest_count(const Associator *associator, Nodes nodes) {
  double largest = 1;
  FOR_EACH (node, nodes) {
    if (node->op == &op_contract || !associator->is_inner[node->results[0]->id]) {
      largest = fmax(largest, stored_count(associator, node->results[0]));
    }
    for (int i = 0; node->op == &op_contract && i < node->operand_count; i++) {
      if (associator->is_inner[node->inputs[i]->id]) {
        largest = fmax(largest, stored_count(associator, node->inputs[i]));
      }
    }
  }
  return largest;
}

typedef Vector(Network *) Networks;

static Symbols symbols_of(Context *context, Networks networks) {
  Symbols symbols = {0};
  FOR_EACH (network, networks) {
    for (int label = 0; label < network->label_count; label++) {
      FOR_EACH (symbol, network->lengths[label]->symbols) {
        if (!symbols_contain(symbols, symbol)) {
          PUSH(context, symbols, symbol);
        }
      }
    }
  }
  return symbols;
}

// The digits of `sample` say how far each symbol is from its upper bound.
static void set_sizes(Associator *associator, Symbols symbols, int sample) {
  FOR_EACH (symbol, symbols) {
    double low = fmax((double)symbol->low, 1);
    double high = fmax((double)symbol->high, 1);
    int digit = sample % SAMPLES;
    associator->sizes[symbol->id] =
        digit == 0 ? symbol->high : llround(high * pow(low / high, (double)digit / (SAMPLES - 1)));
    sample /= SAMPLES;
  }
}

// Chooses each network's order for the bounds, and compares it with the nodes at each sample.
static bool has_better_orders(Associator *associator, Nodes nodes, Networks networks) {
  Symbols symbols = symbols_of(associator->scratch, networks);
  bool has = symbols.count <= MOST_SYMBOLS;
  set_sizes(associator, symbols, 0);
  double largest = largest_count(associator, nodes);
  FOR_EACH (network, networks) {
    has = has && network_choose_order(associator->scratch, network, associator->sizes, largest);
  }
  for (int sample = 0; has && sample < pow(SAMPLES, symbols.count); sample++) {
    set_sizes(associator, symbols, sample);
    double written = 0;
    double chosen = 0;
    FOR_EACH (node, nodes) {
      written += node_work(associator, node);
    }
    FOR_EACH (network, networks) {
      chosen += network_work(network, associator->sizes);
    }
    has = sample == 0 ? CLEAR_GAIN * chosen + TRIFLING_WORK <= written
                      : chosen <= written + TRIFLING_WORK;
  }
  return has;
}

static bool reorders_cluster(Associator *associator, Nodes nodes) {
  Networks networks = {0};
  FOR_EACH (node, nodes) {
    if (!associator->is_inner[node->results[0]->id]) {
      Network *network = network_find(associator->scratch, node->results[0], associator->is_inner);
      if (!network) {
        return false;
      }
      PUSH(associator->scratch, networks, network);
    }
  }
  if (networks.count == 0 || !has_better_orders(associator, nodes, networks)) {
    return false;
  }
  FOR_EACH (network, networks) {
    associator->networks[network->result.value->id] = network;
  }
  return true;
}

static void associate_node(Rewriter *rewriter, const Node *node) {
  const Associator *associator = rewriter->data;
  const Network *network =
      node->result_count == 1 ? associator->networks[node->results[0]->id] : NULL;
  if (network) {
    rewrite_set(rewriter, node->results[0], network_build(rewriter, network));
  } else {
    rewrite_copy(rewriter, node);
  }
}

// If it `shares`, a value that several networks read can be inner.
static Function *function_associated(Module *module, Function *function, bool shares) {
  Context *scratch = context_child(module->context);
  int count = function->value_count;
  Associator associator = {scratch,
                           NEW_ARRAY(scratch, int64_t, module->dims->symbol_count),
                           NEW_ARRAY(scratch, bool, count),
                           NEW_ARRAY(scratch, int, count),
                           NEW_ARRAY(scratch, Cluster, count),
                           NEW_ARRAY(scratch, Network *, count)};
  find_clusters(&associator, function, function_nodes(scratch, function), shares);
  bool has_any = false;
  for (int id = 0; id < count; id++) {
    has_any |= reorders_cluster(&associator, associator.clusters[id].nodes);
  }
  if (has_any) {
    Rewriter hooks = {.data = &associator, .node = associate_node};
    function = function_simplified(module, rewrite_function(module, function, hooks));
  }
  context_release(scratch);
  return function;
}

void pass_associate(Compilation *compilation) {
  Module *module = compilation->module;
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] =
        function_associated(module, function_associated(module, function, true), false);
  }
}
