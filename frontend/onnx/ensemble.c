// Reads the trees of TreeEnsemble, which lists branches and leaves apart, and of the older
// TreeEnsembleClassifier and TreeEnsembleRegressor, which list nodes by their trees and their ids.
#include "frontend/onnx/ensemble.h"

#include <math.h>
#include <string.h>

#include "support/sizes.h"

enum { MAX_FEATURES = 1 << 28 };
enum { ANY_COUNT = -1, AGGREGATE_MIN = 2, AGGREGATE_MAX = 3, OLDER_LEAF = TEST_MEMBER + 1 };

// The numbers of an attribute, whatever their type.
typedef struct Numbers {
  const char *name;
  Element element;
  const void *data;
  int64_t count;
} Numbers;

void ensemble_fail(const Ensemble *ensemble, const char *complaint) {
  onnx_fail(ensemble->model, "%s %s", onnx_node_text(ensemble->context, ensemble->node->proto),
            complaint);
}

static _Noreturn void fail_numbers(const Ensemble *ensemble, const char *name, const char *fault) {
  ensemble_fail(ensemble, string_format(ensemble->context, "has %s in %s", fault, name));
}

// One that is left out has no numbers. Older operators have a twin of each list for doubles.
static Numbers take_numbers(Ensemble *ensemble, const char *name, int64_t count) {
  Context *context = ensemble->context;
  OnnxAttribute list = onnx_take_attribute(ensemble->node, name);
  OnnxAttribute twin =
      onnx_take_attribute(ensemble->node, string_format(context, "%s_as_tensor", name));
  const OnnxValue *stored = twin.tensor ? twin.tensor : list.tensor;
  Numbers numbers = {.name = name};
  if (stored && !stored->constant->unsupported) {
    const OnnxTensor *tensor = stored->constant;
    void *data = NEW_ARRAY(context, char, snug_shape_bytes(&tensor->shape, tensor->element));
    onnx_read_tensor(ensemble->model, stored, data);
    numbers = (Numbers){name, tensor->element, data, snug_shape_count(&tensor->shape)};
  } else if (list.proto && list.proto->type == ATTRIBUTE_FLOATS) {
    numbers = (Numbers){name, SNUG_F32, list.proto->floats, (int64_t)list.proto->n_floats};
  } else if (list.proto && list.proto->type == ATTRIBUTE_INTS) {
    numbers = (Numbers){name, SNUG_I64, list.proto->ints, (int64_t)list.proto->n_ints};
  }
  if (numbers.count > INT32_MAX / 8 || (count != ANY_COUNT && numbers.count != count)) {
    fail_numbers(ensemble, name, "the wrong number of elements");
  }
  ensemble->real = numbers.element == SNUG_F64 ? SNUG_F64 : ensemble->real;
  return numbers;
}

static double real_at(Numbers numbers, int64_t at) {
  Scalar number = scalar_load(numbers.element, numbers.data, at);
  return snug_element_is_float(numbers.element) ? number.real : (double)number.integer;
}

static int32_t index_at(const Ensemble *ensemble, Numbers numbers, int64_t at, int64_t limit) {
  double index = real_at(numbers, at);
  if (!(index >= 0 && index < (double)size_min(limit, INT32_MAX))) {
    fail_numbers(ensemble, numbers.name, "a number that is out of range");
  }
  return (int32_t)index;
}

// The lists that both forms have, with an item for each node.
typedef struct NodeLists {
  Numbers features;
  Numbers thresholds;
  Numbers passes_nan;
  Numbers failed;
  Numbers passed;
} NodeLists;

static NodeLists take_node_lists(Ensemble *ensemble, const char *thresholds) {
  NodeLists lists = {.features = take_numbers(ensemble, "nodes_featureids", ANY_COUNT)};
  int64_t count = lists.features.count;
  lists.thresholds = take_numbers(ensemble, thresholds, count);
  lists.passes_nan = take_numbers(ensemble, "nodes_missing_value_tracks_true", ANY_COUNT);
  lists.failed = take_numbers(ensemble, "nodes_falsenodeids", count);
  lists.passed = take_numbers(ensemble, "nodes_truenodeids", count);
  onnx_take_attribute(ensemble->node, "nodes_hitrates"); // They are only a hint.
  onnx_take_attribute(ensemble->node, "nodes_hitrates_as_tensor");
  return lists;
}

static Branch branch_at(const Ensemble *ensemble, const NodeLists *lists, int64_t at, int test) {
  return (Branch){.test = (BranchTest)test,
                  .feature = index_at(ensemble, lists->features, at, MAX_FEATURES),
                  .passes_nan = at < lists->passes_nan.count && real_at(lists->passes_nan, at) != 0,
                  .threshold = real_at(lists->thresholds, at)};
}

// The newer form.

static int32_t place_at(const Ensemble *ensemble, Numbers places, Numbers are_leaves, int64_t at) {
  return real_at(are_leaves, at) != 0 ? ~index_at(ensemble, places, at, ensemble->leaf_count)
                                      : index_at(ensemble, places, at, places.count);
}

static void read_newer(Ensemble *ensemble) {
  Context *context = ensemble->context;
  Numbers weights = take_numbers(ensemble, "leaf_weights", ANY_COUNT);
  Numbers targets = take_numbers(ensemble, "leaf_targetids", weights.count);
  for (; ensemble->leaf_count < weights.count; ensemble->leaf_count++) {
    int32_t leaf = ensemble->leaf_count;
    PUSH(context, ensemble->votes,
         (Vote){leaf, index_at(ensemble, targets, leaf, ensemble->target_count),
                real_at(weights, leaf)});
  }
  NodeLists lists = take_node_lists(ensemble, "nodes_splits");
  int64_t count = lists.features.count;
  Numbers tests = take_numbers(ensemble, "nodes_modes", count);
  Numbers fails_to_leaf = take_numbers(ensemble, "nodes_falseleafs", count);
  Numbers passes_to_leaf = take_numbers(ensemble, "nodes_trueleafs", count);
  Numbers members = take_numbers(ensemble, "membership_values", ANY_COUNT);
  for (int64_t at = 0, member = 0; at < count; at++) {
    Branch branch = branch_at(ensemble, &lists, at, index_at(ensemble, tests, at, TEST_MEMBER + 1));
    branch.failed = place_at(ensemble, lists.failed, fails_to_leaf, at);
    branch.passed = place_at(ensemble, lists.passed, passes_to_leaf, at);
    while (branch.test == TEST_MEMBER && member < members.count &&
           !isnan(real_at(members, member++))) {
      PUSH(context, branch.members, real_at(members, member - 1));
    }
    PUSH(context, ensemble->branches, branch);
  }
  Numbers roots = take_numbers(ensemble, "tree_roots", ANY_COUNT);
  for (int64_t at = 0; at < roots.count; at++) {
    PUSH(context, ensemble->roots, index_at(ensemble, roots, at, count));
  }
}

// The older form.

static bool spells(ProtobufCBinaryData bytes, const char *word) {
  return bytes.len == strlen(word) && memcmp(bytes.data, word, bytes.len) == 0;
}

static int test_named(const Ensemble *ensemble, ProtobufCBinaryData name) {
  static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",         "BRANCH_GT",
                                      "BRANCH_EQ",  "BRANCH_NEQ", [OLDER_LEAF] = "LEAF"};
  for (int test = 0; test < COUNT_OF(names); test++) {
    if (names[test] && spells(name, names[test])) {
      return test;
    }
  }
  fail_numbers(ensemble, "nodes_modes", onnx_quote_bytes(ensemble->context, name.data, name.len));
}

// `places` is by the ids of a tree and a node.
static int32_t place_of(const Ensemble *ensemble, const Map *places, Numbers trees, Numbers ids,
                        int64_t at) {
  double key[] = {real_at(trees, at), real_at(ids, at)};
  const int32_t *place = map_get_bytes(places, key, sizeof key);
  if (!place) {
    fail_numbers(ensemble, ids.name, "a node that its tree lacks");
  }
  return *place;
}

// A tree's first node is its root.
static Map read_older_nodes(Ensemble *ensemble) {
  Context *context = ensemble->context;
  NodeLists lists = take_node_lists(ensemble, "nodes_values");
  int64_t count = lists.features.count;
  Numbers trees = take_numbers(ensemble, "nodes_treeids", count);
  Numbers ids = take_numbers(ensemble, "nodes_nodeids", count);
  const AttributeProto *tests = onnx_take_attribute(ensemble->node, "nodes_modes").proto;
  if (!tests || (int64_t)tests->n_strings != count) {
    fail_numbers(ensemble, "nodes_modes", "the wrong number of elements");
  }
  Map by_ids = {0};
  Map rooted = {0};
  int32_t *places = NEW_ARRAY(context, int32_t, count);
  for (int64_t at = 0; at < count; at++) {
    int test = test_named(ensemble, tests->strings[at]);
    places[at] = test == OLDER_LEAF ? ~ensemble->leaf_count++ : ensemble->branches.count;
    if (test != OLDER_LEAF) {
      PUSH(context, ensemble->branches, branch_at(ensemble, &lists, at, test));
    }
    double key[] = {real_at(trees, at), real_at(ids, at)};
    if (map_get_bytes(&by_ids, key, sizeof key)) {
      fail_numbers(ensemble, ids.name, "a node twice");
    }
    map_put_bytes(context, &by_ids, key, sizeof key, &places[at]);
    if (!map_get_bytes(&rooted, key, sizeof *key)) {
      map_put_bytes(context, &rooted, key, sizeof *key, &places[at]);
      PUSH(context, ensemble->roots, places[at]);
    }
  }
  for (int64_t at = 0; at < count; at++) {
    if (places[at] >= 0) {
      ensemble->branches.items[places[at]].failed =
          place_of(ensemble, &by_ids, trees, lists.failed, at);
      ensemble->branches.items[places[at]].passed =
          place_of(ensemble, &by_ids, trees, lists.passed, at);
    }
  }
  return by_ids;
}

// Some exporters give weights to branches too, which no walk ends at.
static void read_older(Ensemble *ensemble, const char *prefix) {
  Context *context = ensemble->context;
  Map places = read_older_nodes(ensemble);
  Numbers weights = take_numbers(ensemble, string_format(context, "%s_weights", prefix), ANY_COUNT);
  Numbers targets = take_numbers(ensemble, string_format(context, "%s_ids", prefix), weights.count);
  Numbers trees =
      take_numbers(ensemble, string_format(context, "%s_treeids", prefix), weights.count);
  Numbers ids = take_numbers(ensemble, string_format(context, "%s_nodeids", prefix), weights.count);
  for (int64_t at = 0; at < weights.count; at++) {
    int32_t place = place_of(ensemble, &places, trees, ids, at);
    if (place < 0) {
      PUSH(context, ensemble->votes,
           (Vote){~place, index_at(ensemble, targets, at, ensemble->target_count),
                  real_at(weights, at)});
    }
  }
}

static void add_integer(const Ensemble *ensemble, const char *name, int64_t integer) {
  Context *context = ensemble->model->context;
  AttributeProto proto = {.type = ATTRIBUTE_INT, .i = integer};
  PUSH(context, ensemble->node->attributes,
       (OnnxAttribute){.name = name, .proto = COPY_ARRAY(context, AttributeProto, &proto, 1)});
}

// Of two classes, often only one has votes. Its score is then the second class's, whichever it is.
static void read_classifier(Ensemble *ensemble) {
  const OnnxAttribute *labels = onnx_attribute(ensemble->node, "classlabels_int64s");
  ensemble->target_count = labels ? (int64_t)labels->proto->n_ints : 0;
  read_older(ensemble, "class");
  bool is_one_sided = ensemble->target_count == 2 && ensemble->votes.count > 0;
  bool is_signed = false;
  FOR_EACH (vote, ensemble->votes) {
    is_one_sided &= vote.target == ensemble->votes.items[0].target;
    is_signed |= vote.weight < 0;
  }
  if (is_one_sided) {
    add_integer(ensemble, "only_class", ensemble->votes.items[0].target);
    add_integer(ensemble, "is_signed", is_signed);
  }
}

Ensemble ensemble_read(OnnxModel *model, OnnxNode *node, Context *context) {
  Ensemble ensemble = {.model = model,
                       .node = node,
                       .context = context,
                       .real = SNUG_F32,
                       .target_count = onnx_integer(node, "n_targets", 1)};
  const OnnxAttribute *aggregate = onnx_attribute(node, "aggregate_function");
  if (aggregate) {
    ensemble.extreme =
        (aggregate->proto->i == AGGREGATE_MAX || spells(aggregate->proto->s, "MAX")) -
        (aggregate->proto->i == AGGREGATE_MIN || spells(aggregate->proto->s, "MIN"));
  }
  if (onnx_is_operator(node, "MlTreeEnsemble")) {
    read_newer(&ensemble);
  } else if (onnx_is_operator(node, "MlTreeEnsembleRegressor")) {
    read_older(&ensemble, "target");
  } else {
    read_classifier(&ensemble);
  }
  if (ensemble.roots.count == 0 || node->inputs.count != 1) {
    ensemble_fail(&ensemble, "needs one input and at least one tree");
  }
  return ensemble;
}
