// The inputs and outputs of an entry: their types, the sizes that they give, and inputs that an
// option has fixed.
#include "frontend/eval/ports.h"

#include <inttypes.h>
#include <math.h>

#include "frontend/eval/declarations.h"
#include "frontend/tensors/tensors.h"

static bool is_unknown_size(const void *function, const Symbol *symbol) {
  return symbol->kind == SYMBOL_INPUT &&
         !symbols_contain(((const Function *)function)->sizes, symbol);
}

const Symbol *unknown_size(Context *context, const Function *function, const Location **location) {
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    const Symbol *found = node_find_symbol(node, is_unknown_size, function);
    if (found) {
      *location = node->location;
      return found;
    }
  }
  return NULL;
}

const char *port_name(const Syntax *port) {
  return port->second ? port->second->text : port->text;
}

static void take_name(Evaluator *evaluator, Map *taken, const char *name) {
  if (map_get_string(taken, name)) {
    FAIL(evaluator, "`%s` is declared twice", name);
  }
  map_put_string(evaluator->context, taken, name, name);
}

// An output without a type has none for its tree, and takes any tensor or tree of them.
static Port port_of(Evaluator *evaluator, const Syntax *syntax, Map *taken) {
  Port port = {.tree = syntax->first ? evaluate(evaluator, syntax->first) : object_none()};
  evaluator_locate(evaluator, syntax);
  if (!*port_name(syntax) && port.tree.kind != OBJECT_RECORD) {
    FAIL(evaluator, "the name after `as` is empty");
  }
  if (syntax->first) {
    port.types = tree_leaves(evaluator->budget, port.tree);
    port.paths = tree_paths(evaluator->budget, port.tree, port_name(syntax));
  } else {
    PUSH(evaluator->context, port.paths, port_name(syntax));
  }
  FOR_EACH (path, port.paths) {
    if (syntax->first && port.types.items[path_at].kind != OBJECT_TYPE) {
      FAIL(evaluator, "the type of `%s` must be one like f32[B, 4], or f32[] for a scalar, not %s",
           path, describe(evaluator, port.types.items[path_at]));
    }
    take_name(evaluator, taken, path);
  }
  return port;
}

static bool converts_exactly(Element from, Element to, Scalar before, Scalar after) {
  if (snug_element_is_float(to)) {
    return !isinf(after.real) || (snug_element_is_float(from) && isinf(before.real));
  }
  if (snug_element_is_float(from)) {
    return scalar_cast(to, from, after).real == before.real;
  }
  return before.integer == after.integer &&
         (before.integer >= 0 || (from == SNUG_U64) == (to == SNUG_U64));
}

static Value *build_fixed_input(Evaluator *evaluator, const FixedInput *input, Type type) {
  const Tensor *tensor = &input->tensor;
  const Dim *dims[MAX_RANK];
  for (int axis = 0; axis < tensor->rank; axis++) {
    dims[axis] = dim_constant(evaluator->dims, tensor->shape[axis]);
  }
  Shape shape = {tensor->rank, dims};
  if (!shape_equal(shape, type.shape)) {
    FAIL(evaluator, "`%s` is %s, but is fixed to a tensor of shape %s%s", input->name,
         type_text(evaluator->context, type), shape_text(evaluator->context, shape),
         shapes_differ(shape, type.shape) ? "" : "; fix its dimensions with --dim");
  }
  void *data = context_allocate(evaluator->context, (size_t)tensor->count,
                                (size_t)snug_element_bytes(type.element));
  for (int64_t i = 0; i < tensor->count; i++) {
    Scalar before = scalar_load(tensor->element, tensor->data, i);
    Scalar after = scalar_cast(tensor->element, type.element, before);
    if (!converts_exactly(tensor->element, type.element, before, after)) {
      FAIL(evaluator, "element %" PRId64 " of the fixed input `%s` is %s, which does not fit in %s",
           i, input->name, scalar_text(evaluator->context, tensor->element, before),
           snug_element_name(type.element));
    }
    scalar_store(type.element, data, i, after);
  }
  Value *value = build_constant(evaluator->builder, type, data);
  value->name = input->name;
  return value;
}

// A size can be read off an axis that is affine in it and in nothing else.
static void note_sizes(Evaluator *evaluator, Shape shape) {
  Function *function = evaluator->builder->function;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Dim *dim = shape.dims[axis];
    map_put(evaluator->context, &evaluator->input_sizes, dim, dim);
    const Symbol *symbol = dim->symbols.count == 1 ? dim->symbols.items[0] : NULL;
    const Dim *coefficient = symbol ? dim_coefficient(dim, symbol) : NULL;
    if (coefficient && symbol->kind == SYMBOL_INPUT && !symbols_contain(function->sizes, symbol)) {
      PUSH(evaluator->context, function->sizes, symbol);
    }
  }
}

static void check_readable(Evaluator *evaluator, const Syntax *syntax, const Value *input) {
  Shape shape = input->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    FOR_EACH (symbol, shape.dims[axis]->symbols) {
      if (!symbols_contain(evaluator->builder->function->sizes, symbol)) {
        evaluator_locate(evaluator, syntax);
        FAIL(evaluator,
             "%s cannot be read off `%s`, which is %s; some input needs an axis like %s or "
             "2 * %s + 1",
             symbol->name, input->name, type_text(evaluator->context, input->type), symbol->name,
             symbol->name);
      }
    }
  }
}

// All types are evaluated before any input is declared, so an input may be named like a type.
void declare_inputs(Evaluator *evaluator, const Syntax *syntax) {
  Builder *builder = evaluator->builder;
  Map taken = {0};
  Objects inputs = {0};
  FOR_EACH (input, syntax->items) {
    Port port = port_of(evaluator, input, &taken);
    FOR_EACH (path, port.paths) {
      Type type = *port.types.items[path_at].type;
      const FixedInput *fixed = fixed_input_named(evaluator, path);
      note_sizes(evaluator, type.shape);
      port.types.items[path_at] = object_tensor(fixed ? build_fixed_input(evaluator, fixed, type)
                                                      : builder_parameter(builder, type, path));
    }
    PUSH(evaluator->context, inputs, tree_rebuild(evaluator->budget, port.tree, port.types.items));
  }
  FOR_EACH (parameter, builder->block->parameters) {
    check_readable(evaluator, syntax, parameter);
  }
  FOR_EACH (input, inputs) {
    scope_declare(evaluator, syntax->items.items[input_at]->text, input, VARIABLE_LOCAL);
  }
}

const Port *output_ports(Evaluator *evaluator, const Syntax *syntax) {
  Map taken = {0};
  Port *outputs = NEW_ARRAY(evaluator->context, Port, syntax->second->items.count);
  FOR_EACH (output, syntax->second->items) {
    outputs[output_at] = port_of(evaluator, output, &taken);
  }
  return outputs;
}

// A dimension that appears only in outputs is bound to the first size that it is matched with. That
// size must be within the dimension's bounds.
static Value *name_output_sizes(Evaluator *evaluator, PendingEntry *entry, Value *value,
                                Shape *shape) {
  Context *context = evaluator->context;
  for (int axis = 0; axis < shape->rank; axis++) {
    const Dim *declared = shape->dims[axis];
    FOR_EACH (symbol, declared->symbols) {
      const Dim *size = map_get(&entry->output_sizes, symbol);
      if (symbols_contain(evaluator->builder->function->sizes, symbol)) {
        continue;
      }
      if (!size && declared != symbol->dim) {
        FAIL(evaluator,
             "no input has the dimension %s, so an output can have it only as a whole axis",
             symbol->name);
      }
      if (!size) {
        size = value->type.shape.dims[axis];
        map_put(context, &entry->output_sizes, symbol, size);
        value =
            require_at_most(evaluator, value, dim_constant(evaluator->dims, symbol->low), size,
                            string_format(context, "%s is {1}, but at least {0}", symbol->name));
        value = require_at_most(
            evaluator, value, size, dim_constant(evaluator->dims, symbol->high),
            string_format(context, "%s is {0}, beyond its bound {1}", symbol->name));
      }
      *shape = shape_with(*shape, axis, dim_substitute(shape->dims[axis], symbol, size));
    }
  }
  return value;
}

static void add_output(Evaluator *evaluator, PendingEntry *entry, const char *name, Type type,
                       Object object) {
  if (object.kind == OBJECT_TENSOR && object.value->type.shape.rank == type.shape.rank) {
    object = object_tensor(
        name_output_sizes(evaluator, entry, tensor_of(evaluator, object), &type.shape));
  }
  Shape sizes = type.shape;
  type.shape = shape_clamped(evaluator, sizes);
  Value *value = conform(evaluator, object, type, name, " as an output");
  PUSH(evaluator->context, entry->results, require_sizes(evaluator, value, sizes));
  PUSH(evaluator->context, evaluator->builder->function->output_names, name);
}

static void add_untyped_output(Evaluator *evaluator, PendingEntry *entry, const char *name,
                               Object object) {
  Names paths = tree_paths(evaluator->budget, object, name);
  Objects leaves = tree_leaves(evaluator->budget, object);
  FOR_EACH (leaf, leaves) {
    const char *path = paths.items[leaf_at];
    if (!is_numeric(leaf)) {
      FAIL(evaluator, "the output `%s` must be a tensor, not %s", path, describe(evaluator, leaf));
    }
    PUSH(evaluator->context, entry->results, tensor_of(evaluator, leaf));
    PUSH(evaluator->context, evaluator->builder->function->output_names, path);
  }
}

// Several outputs are a list in order, or a record by name.
static Object returned_for(Evaluator *evaluator, const PendingEntry *entry, Object returned,
                           int position) {
  const Syntax *outputs = entry->syntax->second;
  int count = outputs->items.count;
  if (count == 1) {
    return returned;
  }
  if (!is_collection(returned) || count_of(returned) != count) {
    FAIL(evaluator, "`%s` has %d outputs, but returns %s", entry->name, count,
         describe(evaluator, returned));
  }
  return returned.kind == OBJECT_LIST
             ? item_at(returned, position)
             : field_of(evaluator, returned, outputs->items.items[position]->text);
}

// The paths of an output without a type are known only once it has been returned.
static void check_output_names(Evaluator *evaluator) {
  Map taken = {0};
  FOR_EACH (name, evaluator->builder->function->output_names) {
    take_name(evaluator, &taken, name);
  }
}

void add_outputs(Evaluator *evaluator, PendingEntry *entry, const Port *ports, Completion outcome) {
  const Syntax *outputs = entry->syntax->second;
  Object returned = outcome_of_function(evaluator, outcome);
  evaluator_locate(evaluator, outcome.last ? outcome.last : entry->syntax);
  if (outputs->items.count == 0 && outcome.flow == FLOW_RETURN && returned.kind != OBJECT_NONE) {
    FAIL(evaluator, "`%s` returns %s, but declares no outputs, as in `-> (y: f32[4])`", entry->name,
         describe(evaluator, returned));
  }
  if (outputs->items.count > 0 && returned.kind == OBJECT_NONE) {
    evaluator_locate(evaluator, entry->syntax);
    FAIL(evaluator, "`%s` has outputs, but returns nothing", entry->name);
  }
  FOR_EACH (output, outputs->items) {
    const Port *port = &ports[output_at];
    Object value = returned_for(evaluator, entry, returned, output_at);
    if (!output->first) {
      add_untyped_output(evaluator, entry, port_name(output), value);
      continue;
    }
    if (port->tree.kind == OBJECT_TYPE) {
      add_output(evaluator, entry, port_name(output), *port->tree.type, value);
      continue;
    }
    Objects leaves =
        tree_leaves_like(evaluator->budget, port->tree, value, output->text, "as it was declared");
    FOR_EACH (leaf, leaves) {
      add_output(evaluator, entry, port->paths.items[leaf_at], *port->types.items[leaf_at].type,
                 leaf);
    }
  }
  check_output_names(evaluator);
}
