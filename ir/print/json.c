// Prints a module as JSON, a node to a line. Values go by the names that the other dumps use, and
// dimensions are numbers where they are constant and expressions otherwise. An attribute that is
// zero is left out.
#include "io/json.h"
#include "ir/print.h"
#include "ir/print/spell.h"
#include "ir/product_kernels.h"
#include "support/sizes.h"

typedef struct JsonPrinter {
  SnugJson *json;
  Context *context;
  const ModuleNames *module;
  const FunctionNames *names;
} JsonPrinter;

// Writes nothing for a null string.
static void put_string(JsonPrinter *printer, const char *key, const char *string) {
  if (string) {
    snug_json_string(printer->json, key, string);
  }
}

static void put_unless_zero(JsonPrinter *printer, const char *key, int64_t number) {
  if (number != 0) {
    snug_json_integer(printer->json, key, number);
  }
}

static void put_flag(JsonPrinter *printer, const char *key, bool is_set) {
  if (is_set) {
    snug_json_bool(printer->json, key, true);
  }
}

static void put_dim(JsonPrinter *printer, const char *key, const Dim *dim) {
  if (dim && dim_is_constant(dim)) {
    snug_json_integer(printer->json, key, dim->constant);
  } else if (dim) {
    put_string(printer, key, spell_dim(printer->names, dim));
  }
}

static void put_dims(JsonPrinter *printer, const char *key, const Dim *const *dims, int count) {
  snug_json_open(printer->json, key, "[");
  for (int i = 0; i < count; i++) {
    put_dim(printer, NULL, dims[i]);
  }
  snug_json_close(printer->json, "]");
}

static void put_type(JsonPrinter *printer, Type type) {
  put_string(printer, "element", snug_element_name(type.element));
  put_dims(printer, "shape", type.shape.dims, type.shape.rank);
}

static void put_symbol(JsonPrinter *printer, const char *key, const Symbol *symbol) {
  snug_json_open(printer->json, key, "{");
  put_string(printer, "name", names_symbol(printer->names, symbol));
  snug_json_integer(printer->json, "low", symbol->low);
  snug_json_integer(printer->json, "high", symbol->high);
  put_dim(printer, "limit", symbol->limit);
  snug_json_close(printer->json, "}");
}

static void put_uses(JsonPrinter *printer, const char *key, Value *const *values, int count) {
  snug_json_open(printer->json, key, "[");
  for (int i = 0; i < count; i++) {
    put_string(printer, NULL, printer->names->values[values[i]->id]);
  }
  snug_json_close(printer->json, "]");
}

static void put_definitions(JsonPrinter *printer, const char *key, Value *const *values,
                            int count) {
  snug_json_open(printer->json, key, "[");
  for (int i = 0; i < count; i++) {
    snug_json_open(printer->json, NULL, "{");
    put_string(printer, "name", printer->names->values[values[i]->id]);
    put_type(printer, values[i]->type);
    snug_json_close(printer->json, "}");
  }
  snug_json_close(printer->json, "]");
}

// As strings, because JSON has no infinities and many readers have no 64-bit integers.
static void put_data(JsonPrinter *printer, const Node *constant) {
  Type type = constant->results[0]->type;
  int64_t count = 1;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    count = size_multiply(count, type.shape.dims[axis]->constant);
  }
  snug_json_open(printer->json, "data", "[");
  for (int64_t at = 0; at < count; at++) {
    Scalar value = scalar_load(type.element, constant->attributes->data, at);
    put_string(printer, NULL, scalar_text(printer->context, type.element, value));
  }
  snug_json_close(printer->json, "]");
}

// The attributes that have an item for each axis of the first operand.
static void put_axis_attributes(JsonPrinter *printer, const Node *node) {
  const Attributes *attributes = node->attributes;
  int rank = node->inputs[0]->type.shape.rank;
  if (attributes->starts) {
    put_dims(printer, "starts", attributes->starts, node_axis_count(node));
  }
  if (attributes->permutation || attributes->steps) {
    snug_json_open(printer->json, attributes->steps ? "steps" : "permutation", "[");
    for (int axis = 0; axis < rank; axis++) {
      snug_json_integer(printer->json, NULL,
                        attributes->steps ? attributes->steps[axis]
                                          : attributes->permutation[axis]);
    }
    snug_json_close(printer->json, "]");
  }
  if (attributes->axes) {
    snug_json_open(printer->json, "axes", "[");
    for (int axis = 0; axis < rank; axis++) {
      if (attributes->axes >> axis & 1) {
        snug_json_integer(printer->json, NULL, axis);
      }
    }
    snug_json_close(printer->json, "]");
  }
}

static void put_stacks(JsonPrinter *printer, const Node *loop) {
  snug_json_open(printer->json, "stacks", "[");
  for (int i = 0; i < loop->result_count - loop->operand_count; i++) {
    snug_json_open(printer->json, NULL, "{");
    snug_json_integer(printer->json, "axis", loop->attributes->stacks[i].axis);
    put_dim(printer, "step", loop->attributes->stacks[i].step);
    snug_json_close(printer->json, "}");
  }
  snug_json_close(printer->json, "]");
}

static void put_mixture(JsonPrinter *printer, const Mixture *mixture) {
  snug_json_open(printer->json, "mixture", "[");
  for (int at = 0; at < mixture->outputs * mixture->inputs; at++) {
    Scalar factor = {.real = mixture->factors[at / mixture->inputs][at % mixture->inputs]};
    put_string(printer, NULL, scalar_text(printer->context, SNUG_F64, factor));
  }
  snug_json_close(printer->json, "]");
}

// The attributes `element` and `shape` are those of the result.
static void put_attributes(JsonPrinter *printer, const Node *node) {
  const Attributes *attributes = node->attributes;
  snug_json_open(printer->json, "attributes", "{");
  if (attributes->data) {
    put_data(printer, node);
  }
  if (node->operand_count > 0) {
    put_axis_attributes(printer, node);
  }
  if (attributes->symbol) {
    put_symbol(printer, "symbol", attributes->symbol);
  }
  if (attributes->mixture) {
    put_mixture(printer, attributes->mixture);
  }
  if (attributes->stacks) {
    put_stacks(printer, node);
  }
  put_string(printer, "global", attributes->global ? attributes->global->name : NULL);
  put_string(printer, "combiner",
             attributes->combiner ? combiner_name(attributes->combiner) : NULL);
  put_unless_zero(printer, "axis", attributes->axis);
  put_unless_zero(printer, "batch_rank", attributes->batch_rank);
  put_unless_zero(printer, "depth_rank", attributes->depth_rank);
  put_unless_zero(printer, "width", attributes->width);
  put_unless_zero(printer, "stride", attributes->stride);
  put_unless_zero(printer, "dilation", attributes->dilation);
  put_dim(printer, "dim", attributes->dim);
  put_string(printer, "kernel", attributes->kernel ? attributes->kernel->name : NULL);
  put_flag(printer, "wraps", attributes->wraps);
  put_flag(printer, "largest", attributes->largest);
  put_flag(printer, "reverse", attributes->reverse);
  put_flag(printer, "has_condition", attributes->has_condition);
  put_string(printer, "message", attributes->message);
  snug_json_close(printer->json, "}");
}

static void put_block(JsonPrinter *printer, const char *key, const Block *block);

static void put_node(JsonPrinter *printer, const Node *node) {
  snug_json_open(printer->json, NULL, "{");
  put_string(printer, "op", node->op->name);
  put_definitions(printer, "results", node->results, node->result_count);
  put_uses(printer, "operands", node->inputs, node->operand_count);
  if (node->input_count > node->operand_count) {
    put_uses(printer, "captures", node->inputs + node->operand_count,
             node->input_count - node->operand_count);
  }
  put_attributes(printer, node);
  const char *place = location_brief(printer->context, node->location);
  put_string(printer, "location", *place ? place : NULL);
  if (node->block_count > 0) {
    snug_json_open(printer->json, "blocks", "[");
    for (int i = 0; i < node->block_count; i++) {
      put_block(printer, NULL, node->blocks[i]);
    }
    snug_json_close(printer->json, "]");
  }
  snug_json_close(printer->json, "}");
}

static void put_block(JsonPrinter *printer, const char *key, const Block *block) {
  snug_json_open(printer->json, key, "{");
  put_definitions(printer, "parameters", block->parameters.items, block->parameters.count);
  snug_json_open(printer->json, "nodes", "[\n");
  FOR_EACH (node, block->nodes) {
    put_node(printer, node);
  }
  snug_json_close(printer->json, "]");
  put_uses(printer, "results", block->results.items, block->results.count);
  snug_json_close(printer->json, "}");
}

static void put_function(JsonPrinter *printer, const char *key, const Function *function) {
  printer->names = names_of_function(printer->module, function);
  snug_json_open(printer->json, key, "{");
  put_string(printer, "name", function->name);
  put_string(printer, "kind", function->kind == FUNCTION_ENTRY ? "entry" : "initializer");
  snug_json_open(printer->json, "inputs", "[");
  FOR_EACH (input, function->body->parameters) {
    put_string(printer, NULL, input->name ? input->name : "");
  }
  snug_json_close(printer->json, "]");
  snug_json_open(printer->json, "outputs", "[");
  FOR_EACH (name, function->output_names) {
    put_string(printer, NULL, name);
  }
  snug_json_close(printer->json, "]");
  snug_json_open(printer->json, "writes", "[");
  FOR_EACH (global, function->writes) {
    put_string(printer, NULL, global->name);
  }
  snug_json_close(printer->json, "]");
  put_block(printer, "body", function->body);
  snug_json_close(printer->json, "}");
}

static void put_global(JsonPrinter *printer, const Global *global) {
  snug_json_open(printer->json, NULL, "{");
  put_string(printer, "name", global->name);
  put_type(printer, global->type);
  put_string(printer, "file_name", global->file_name);
  put_flag(printer, "is_state", global->is_state);
  put_flag(printer, "is_required", global->is_required);
  put_flag(printer, "is_mutable", global->is_mutable);
  put_unless_zero(printer, "width", global->layout.width);
  put_unless_zero(printer, "batch_rank", global->layout.batch_rank);
  put_unless_zero(printer, "depth_rank", global->layout.depth_rank);
  if (global->initializer) {
    put_function(printer, "initializer", global->initializer);
  }
  snug_json_close(printer->json, "}");
}

static void put_sizes(JsonPrinter *printer, const DimTable *dims) {
  snug_json_open(printer->json, "dims", "[");
  FOR_EACH (size, printer->module->sizes) {
    put_symbol(printer, NULL, size);
  }
  snug_json_close(printer->json, "]");
  snug_json_open(printer->json, "joint_bounds", "[");
  FOR_EACH (joint, dims->joints) {
    snug_json_open(printer->json, NULL, "{");
    snug_json_open(printer->json, "dims", "[");
    FOR_EACH (size, joint.symbols) {
      put_dim(printer, NULL, size->dim);
    }
    snug_json_close(printer->json, "]");
    snug_json_integer(printer->json, "bound", joint.bound);
    snug_json_close(printer->json, "}");
  }
  snug_json_close(printer->json, "]");
}

void print_module_json(Text *text, Module *module) {
  SnugJson json = {text_stream(text), .is_lossy = true};
  JsonPrinter printer = {&json, text->context, .module = names_of_module(module)};
  printer.names = names_of_function(printer.module, NULL);
  snug_json_open(&json, NULL, "{");
  put_sizes(&printer, module->dims);
  snug_json_open(&json, "globals", "[\n");
  FOR_EACH (global, module->globals) {
    put_global(&printer, global);
  }
  snug_json_close(&json, "]");
  snug_json_open(&json, "functions", "[\n");
  FOR_EACH (function, module->functions) {
    put_function(&printer, NULL, function);
  }
  snug_json_close(&json, "]");
  snug_json_close(&json, "}\n");
  fclose(json.stream);
}
