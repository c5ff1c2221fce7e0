// Hoist: moves work on constant weights to compile time.
//
// It executes nothing. A constant value that a call needs becomes a new global, whose initializer
// is the work. Stored bytes must not grow, padding aside. So where a value is needed both packed
// and plain, the plain uses read the packed copy. And if the values that are prepared from some
// weights would together be larger than those weights, the weights are stored instead, at most
// packed. The exception is a weight that `layout` has transformed for Winograd's method, which may
// be stored in any number of forms, and the sums of an integer weight.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "passes/passes.h"
#include "support/sizes.h"

// One constant computation, shared by every function that performs it.
typedef struct ConstantWork {
  const Value *value; // One of the values that it stands for.
  Vector(struct ConstantWork *) operands;
  bool is_weight;                 // It is a weight, or counts as one.
  int64_t source_bytes;           // At least the bytes of the weights that it depends on.
  bool is_needed;                 // By something that is not hoisted.
  bool is_stored;                 // It is a global, or will be one.
  struct ConstantWork *packed;    // A stored pack of it, or of a transpose of it.
  struct ConstantWork *component; // Its parent in a union-find of all that share a weight.
  int64_t growth;                 // Of the component's stored bytes.
  bool may_grow;                  // The component has a weight that Winograd's method transforms.
  Global *global;
} ConstantWork;

typedef struct Hoister {
  Module *module;
  Context *context;
  Map by_key;
  Map by_value;
  Vector(ConstantWork *) constants; // Each after its operands.
} Hoister;

static ConstantWork *component_of(ConstantWork *constant) {
  while (constant->component != constant) {
    constant->component = constant->component->component;
    constant = constant->component;
  }
  return constant;
}

static int64_t plain_bytes(const Hoister *hoister, const ConstantWork *constant) {
  return type_bytes(hoister->module->dims, constant->value->type);
}

// `layout` has decided that these may be stored besides: a transformed weight, and the sums of
// widened integers that a zero point multiplies.
static bool counts_as_weight(const Value *value) {
  return value_is(value, &op_mix) ||
         (value_is(value, &op_reduce) && !snug_element_is_float(value->type.element) &&
          value_is_widened(value->node->inputs[0]));
}

static ConstantWork *add_constant(Hoister *hoister, const Value *value) {
  ConstantWork *constant = NEW(hoister->context, ConstantWork);
  constant->value = value;
  constant->component = constant;
  constant->global = value->node->attributes->global;
  constant->is_weight = constant->global || counts_as_weight(value);
  constant->source_bytes = constant->is_weight ? plain_bytes(hoister, constant) : 0;
  for (int i = 0; i < value->node->operand_count; i++) {
    ConstantWork *operand = map_get(&hoister->by_value, value->node->inputs[i]);
    PUSH(hoister->context, constant->operands, operand);
    if (operand->source_bytes > 0 && !constant->is_weight) {
      constant->source_bytes = size_add(constant->source_bytes, operand->source_bytes);
      component_of(operand)->component = component_of(constant);
    }
  }
  // Quantised blocks take the place of the weights that they were made from.
  if (value_is(value, &op_dequantize) && constant->source_bytes > 0) {
    constant->source_bytes = plain_bytes(hoister, constant->operands.items[0]);
  }
  PUSH(hoister->context, hoister->constants, constant);
  return constant;
}

static void record(Hoister *hoister, const Value *value) {
  Text key = text_new(hoister->context);
  node_append_key(&key, value->node);
  text_append_bytes(&key, &value->index, sizeof value->index);
  for (int i = 0; i < value->node->operand_count; i++) {
    const void *operand = map_get(&hoister->by_value, value->node->inputs[i]);
    text_append_bytes(&key, &operand, sizeof operand);
  }
  ConstantWork *constant = map_get_bytes(&hoister->by_key, key.bytes, key.length);
  if (!constant) {
    constant = add_constant(hoister, value);
    map_put_bytes(hoister->context, &hoister->by_key, key.bytes, key.length, constant);
  }
  map_put(hoister->context, &hoister->by_value, value, constant);
}

static void need(Hoister *hoister, Value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    ConstantWork *constant = map_get(&hoister->by_value, values[i]);
    if (constant) {
      constant->is_needed = true;
    }
  }
}

static void find_constants(Hoister *hoister, const Function *function) {
  const bool *is_constant = function_constants(hoister->context, function);
  Nodes nodes = function_nodes(hoister->context, function);
  FOR_EACH (node, nodes) {
    if (node->result_count > 0 && is_constant[node->results[0]->id]) {
      for (int i = 0; i < node->result_count; i++) {
        record(hoister, node->results[i]);
      }
      continue;
    }
    need(hoister, node->inputs, node->operand_count);
    for (int i = 0; i < node->block_count; i++) {
      need(hoister, node->blocks[i]->results.items, node->blocks[i]->results.count);
    }
  }
  need(hoister, function->body->results.items, function->body->results.count);
}

// What a pack holds, under any transposes.
static ConstantWork *packed_source(ConstantWork *pack) {
  ConstantWork *source = pack->operands.items[0];
  while (value_is(source->value, &op_transpose)) {
    source = source->operands.items[0];
  }
  return source;
}

// Stores each value that is needed, unless it is a view, only a widening cast, or larger than its
// weights. Then its operands are needed instead.
static void choose_stored(Hoister *hoister) {
  for (int i = hoister->constants.count - 1; i >= 0; i--) {
    ConstantWork *constant = hoister->constants.items[i];
    if (!constant->is_needed || constant->source_bytes == 0 || constant->packed) {
      continue;
    }
    ConstantWork *source = value_is(constant->value, &op_pack) ? packed_source(constant) : NULL;
    constant->is_stored = !value_is_view(constant->value) && !value_is_widened(constant->value) &&
                          plain_bytes(hoister, constant) <= constant->source_bytes;
    if (constant->is_stored && source) {
      if (source->packed) { // The first pack wins, which is the forward pass's.
        source->packed->is_stored = false;
      }
      source->packed = constant;
    }
    FOR_EACH (operand, constant->operands) {
      operand->is_needed |= !constant->is_stored;
    }
  }
}

// Where a component would store more bytes than its weights have, stores just those weights.
static void undo_growth(Hoister *hoister) {
  FOR_EACH (constant, hoister->constants) {
    int64_t change = (constant->is_stored - constant->is_weight) * plain_bytes(hoister, constant);
    component_of(constant)->growth = size_add(component_of(constant)->growth, change);
    if (value_is(constant->value, &op_mix)) {
      component_of(constant->operands.items[0])->may_grow = true;
    }
  }
  FOR_EACH (constant, hoister->constants) {
    if (component_of(constant)->growth <= 0 || component_of(constant)->may_grow) {
      continue;
    }
    if (constant->is_weight) {
      constant->is_stored = !constant->packed;
    } else {
      constant->packed = NULL;
      constant->is_stored =
          value_is(constant->value, &op_pack) && packed_source(constant)->packed == constant;
    }
  }
}

static const char *name_for(Hoister *hoister, Map *taken, ConstantWork *constant) {
  const char *suffix = value_is(constant->value, &op_pack) ? ".packed" : ".prepared";
  while (!constant->global && !constant->value->name && constant->operands.count > 0) {
    int at = 0;
    while (at + 1 < constant->operands.count && constant->operands.items[at]->source_bytes == 0) {
      at++;
    }
    constant = constant->operands.items[at];
  }
  const char *stem = constant->global ? constant->global->name : constant->value->name;
  stem = stem ? stem : "constant";
  const char *name = string_format(hoister->context, "%s%s", stem, suffix);
  if (map_get_string(taken, name)) {
    name = string_format(hoister->context, "%s.%d", name, hoister->module->globals.count);
  }
  map_put_string(hoister->context, taken, name, name);
  return name;
}

static Global *add_global(Hoister *hoister, const Value *value, const char *name) {
  Global *global = NEW(hoister->context, Global);
  *global = (Global){.name = name,
                     .type = value->type,
                     .layout = value_layout(value),
                     .location = value_location(value),
                     .declaration = name};
  Builder *builder = builder_new(hoister->module, FUNCTION_INITIALIZER, name, global->location);
  Value *result = builder_import(builder, value);
  global->initializer = builder_finish(builder, &result, 1);
  PUSH(hoister->context, global->initializer->writes, global);
  PUSH(hoister->context, hoister->module->globals, global);
  return global;
}

static void add_globals(Hoister *hoister) {
  Map taken = {0};
  FOR_EACH (global, hoister->module->globals) {
    map_put_string(hoister->context, &taken, global->name, global);
  }
  FOR_EACH (constant, hoister->constants) {
    if (constant->is_stored && !constant->global) {
      constant->global = add_global(hoister, constant->value, name_for(hoister, &taken, constant));
    }
  }
}

// Reads a pack's global as the value that was packed.
static Value *read_unpacked(Builder *builder, const ConstantWork *pack) {
  Value *value = build_global(builder, pack->global);
  const Value *step = pack->value->node->inputs[0];
  for (; value_is(step, &op_transpose); step = step->node->inputs[0]) {
    int inverse[MAX_RANK];
    permutation_invert(step->node->attributes->permutation, step->type.shape.rank, inverse);
    value = build_transpose(builder, value, inverse);
  }
  return value;
}

static void hoist_node(Rewriter *rewriter, const Node *node) {
  const Hoister *hoister = rewriter->data;
  rewrite_copy(rewriter, node);
  for (int i = 0; i < node->result_count; i++) {
    const ConstantWork *constant = map_get(&hoister->by_value, node->results[i]);
    if (constant && constant->packed) {
      rewrite_set(rewriter, node->results[i], read_unpacked(rewriter->builder, constant->packed));
    } else if (constant && constant->is_stored) {
      rewrite_set(rewriter, node->results[i], build_global(rewriter->builder, constant->global));
    }
  }
}

void pass_hoist(Compilation *compilation) {
  Module *module = compilation->module;
  Hoister hoister = {.module = module, .context = module->context};
  FOR_EACH (function, module->functions) {
    find_constants(&hoister, function);
  }
  choose_stored(&hoister);
  undo_growth(&hoister);
  int old_count = module->globals.count;
  add_globals(&hoister);
  for (int i = 0; i < module->functions.count; i++) {
    Function *function = module->functions.items[i];
    if (module->globals.count > old_count) {
      Rewriter hooks = {.data = &hoister, .node = hoist_node};
      function = function_without_dead_code(module, rewrite_function(module, function, hooks));
    }
    module->functions.items[i] =
        function_with_packs_shared(module, &compilation->options->target, function);
  }
}
