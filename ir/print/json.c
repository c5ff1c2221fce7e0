// Prints a module as JSON, a node to a line. Values go by the names that the other dumps use, and
// dimensions are numbers where they are constant and expressions otherwise. An attribute that is
// zero is left out.
#include <inttypes.h>

#include "ir/print.h"
#include "ir/print/spell.h"
#include "support/sizes.h"

typedef struct Writer {
  Text *text;
  const ModuleNames *module;
  const FunctionNames *names;
  bool needs_comma;
} Writer;

// Begins a member of an object, or with a null key an item of an array.
static void begin(Writer *writer, const char *key) {
  text_append(writer->text, writer->needs_comma ? ", " : "");
  if (key) {
    text_format(writer->text, "\"%s\": ", key);
  }
  writer->needs_comma = true;
}

static void open_bracket(Writer *writer, const char *key, const char *bracket) {
  begin(writer, key);
  text_append(writer->text, bracket);
  writer->needs_comma = false;
}

static void close_bracket(Writer *writer, const char *bracket) {
  text_append(writer->text, bracket);
  writer->needs_comma = true;
}

// The length of the UTF-8 sequence of several bytes that starts here, or 0.
static int sequence_length(const unsigned char *at) {
  int length = *at < 0xC2 || *at > 0xF4 ? 0 : 2 + (*at >= 0xE0) + (*at >= 0xF0);
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xC0) != 0x80) {
      return 0;
    }
  }
  return length;
}

// Writes nothing for a null string.
static void put_string(Writer *writer, const char *key, const char *string) {
  if (!string) {
    return;
  }
  open_bracket(writer, key, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    int length = sequence_length(at);
    if (length > 0) {
      text_append_bytes(writer->text, at, (size_t)length);
      at += length - 1;
    } else if (*at < ' ' || *at > '~') {
      text_format(writer->text, "\\u%04x", *at);
    } else {
      text_format(writer->text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
  }
  close_bracket(writer, "\"");
}

static void put_number(Writer *writer, const char *key, int64_t number) {
  begin(writer, key);
  text_format(writer->text, "%" PRId64, number);
}

static void put_unless_zero(Writer *writer, const char *key, int64_t number) {
  if (number != 0) {
    put_number(writer, key, number);
  }
}

static void put_flag(Writer *writer, const char *key, bool is_set) {
  if (is_set) {
    begin(writer, key);
    text_append(writer->text, "true");
  }
}

static void put_dim(Writer *writer, const char *key, const Dim *dim) {
  if (dim && dim_is_constant(dim)) {
    put_number(writer, key, dim->constant);
  } else if (dim) {
    put_string(writer, key, spell_dim(writer->names, dim));
  }
}

static void put_dims(Writer *writer, const char *key, const Dim *const *dims, int count) {
  open_bracket(writer, key, "[");
  for (int i = 0; i < count; i++) {
    put_dim(writer, NULL, dims[i]);
  }
  close_bracket(writer, "]");
}

static void put_type(Writer *writer, Type type) {
  put_string(writer, "element", snug_element_name(type.element));
  put_dims(writer, "shape", type.shape.dims, type.shape.rank);
}

static void put_symbol(Writer *writer, const char *key, const Symbol *symbol) {
  open_bracket(writer, key, "{");
  put_string(writer, "name", names_symbol(writer->names, symbol));
  put_number(writer, "low", symbol->low);
  put_number(writer, "high", symbol->high);
  put_dim(writer, "limit", symbol->limit);
  close_bracket(writer, "}");
}

static void put_uses(Writer *writer, const char *key, Value *const *values, int count) {
  open_bracket(writer, key, "[");
  for (int i = 0; i < count; i++) {
    put_string(writer, NULL, writer->names->values[values[i]->id]);
  }
  close_bracket(writer, "]");
}

static void put_definitions(Writer *writer, const char *key, Value *const *values, int count) {
  open_bracket(writer, key, "[");
  for (int i = 0; i < count; i++) {
    open_bracket(writer, NULL, "{");
    put_string(writer, "name", writer->names->values[values[i]->id]);
    put_type(writer, values[i]->type);
    close_bracket(writer, "}");
  }
  close_bracket(writer, "]");
}

// As strings, because JSON has no infinities and many readers have no 64-bit integers.
static void put_data(Writer *writer, const Node *constant) {
  Type type = constant->results[0]->type;
  int64_t count = 1;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    count = size_multiply(count, type.shape.dims[axis]->constant);
  }
  open_bracket(writer, "data", "[");
  for (int64_t at = 0; at < count; at++) {
    Scalar value = scalar_load(type.element, constant->attributes->data, at);
    put_string(writer, NULL, scalar_text(writer->text->context, type.element, value));
  }
  close_bracket(writer, "]");
}

// The attributes that have an item for each axis of the first operand.
static void put_axis_attributes(Writer *writer, const Node *node) {
  const Attributes *attributes = node->attributes;
  int rank = node->inputs[0]->type.shape.rank;
  if (attributes->starts) {
    put_dims(writer, "starts", attributes->starts, node_axis_count(node));
  }
  if (attributes->permutation || attributes->steps) {
    open_bracket(writer, attributes->steps ? "steps" : "permutation", "[");
    for (int axis = 0; axis < rank; axis++) {
      put_number(writer, NULL,
                 attributes->steps ? attributes->steps[axis] : attributes->permutation[axis]);
    }
    close_bracket(writer, "]");
  }
  if (attributes->axes) {
    open_bracket(writer, "axes", "[");
    for (int axis = 0; axis < rank; axis++) {
      if (attributes->axes >> axis & 1) {
        put_number(writer, NULL, axis);
      }
    }
    close_bracket(writer, "]");
  }
}

static void put_stacks(Writer *writer, const Node *loop) {
  open_bracket(writer, "stacks", "[");
  for (int i = 0; i < loop->result_count - loop->operand_count; i++) {
    open_bracket(writer, NULL, "{");
    put_number(writer, "axis", loop->attributes->stacks[i].axis);
    put_dim(writer, "step", loop->attributes->stacks[i].step);
    close_bracket(writer, "}");
  }
  close_bracket(writer, "]");
}

static void put_mixture(Writer *writer, const Mixture *mixture) {
  open_bracket(writer, "mixture", "[");
  for (int at = 0; at < mixture->outputs * mixture->inputs; at++) {
    Scalar factor = {.real = mixture->factors[at / mixture->inputs][at % mixture->inputs]};
    put_string(writer, NULL, scalar_text(writer->text->context, SNUG_F64, factor));
  }
  close_bracket(writer, "]");
}

// The attributes `element` and `shape` are those of the result.
static void put_attributes(Writer *writer, const Node *node) {
  const Attributes *attributes = node->attributes;
  open_bracket(writer, "attributes", "{");
  if (attributes->data) {
    put_data(writer, node);
  }
  if (node->operand_count > 0) {
    put_axis_attributes(writer, node);
  }
  if (attributes->symbol) {
    put_symbol(writer, "symbol", attributes->symbol);
  }
  if (attributes->mixture) {
    put_mixture(writer, attributes->mixture);
  }
  if (attributes->stacks) {
    put_stacks(writer, node);
  }
  put_string(writer, "global", attributes->global ? attributes->global->name : NULL);
  put_string(writer, "combiner", attributes->combiner ? combiner_name(attributes->combiner) : NULL);
  put_unless_zero(writer, "axis", attributes->axis);
  put_unless_zero(writer, "batch_rank", attributes->batch_rank);
  put_unless_zero(writer, "depth_rank", attributes->depth_rank);
  put_unless_zero(writer, "width", attributes->width);
  put_unless_zero(writer, "stride", attributes->stride);
  put_unless_zero(writer, "dilation", attributes->dilation);
  put_dim(writer, "dim", attributes->dim);
  put_flag(writer, "widens", attributes->widens);
  put_flag(writer, "wraps", attributes->wraps);
  put_flag(writer, "largest", attributes->largest);
  put_flag(writer, "reverse", attributes->reverse);
  put_flag(writer, "has_condition", attributes->has_condition);
  put_string(writer, "message", attributes->message);
  close_bracket(writer, "}");
}

static void open_on_new_line(Writer *writer, const char *key, int depth) {
  text_format(writer->text, "%s\n%*s", writer->needs_comma ? "," : "", 2 * depth, "");
  writer->needs_comma = false;
  open_bracket(writer, key, "{");
}

static void put_block(Writer *writer, const char *key, const Block *block);

static void put_node(Writer *writer, const Node *node, int depth) {
  open_on_new_line(writer, NULL, depth);
  put_string(writer, "op", node->op->name);
  put_definitions(writer, "results", node->results, node->result_count);
  put_uses(writer, "operands", node->inputs, node->operand_count);
  if (node->input_count > node->operand_count) {
    put_uses(writer, "captures", node->inputs + node->operand_count,
             node->input_count - node->operand_count);
  }
  put_attributes(writer, node);
  const char *place = location_brief(writer->text->context, node->location);
  put_string(writer, "location", *place ? place : NULL);
  if (node->block_count > 0) {
    open_bracket(writer, "blocks", "[");
    for (int i = 0; i < node->block_count; i++) {
      put_block(writer, NULL, node->blocks[i]);
    }
    close_bracket(writer, "]");
  }
  close_bracket(writer, "}");
}

static void put_block(Writer *writer, const char *key, const Block *block) {
  open_bracket(writer, key, "{");
  put_definitions(writer, "parameters", block->parameters.items, block->parameters.count);
  open_bracket(writer, "nodes", "[");
  FOR_EACH (node, block->nodes) {
    put_node(writer, node, block->depth + 2);
  }
  close_bracket(writer, "]");
  put_uses(writer, "results", block->results.items, block->results.count);
  close_bracket(writer, "}");
}

static void put_function(Writer *writer, const char *key, const Function *function) {
  writer->names = names_of_function(writer->module, function);
  open_on_new_line(writer, key, 1);
  put_string(writer, "name", function->name);
  put_string(writer, "kind", function->kind == FUNCTION_ENTRY ? "entry" : "initializer");
  open_bracket(writer, "inputs", "[");
  FOR_EACH (input, function->body->parameters) {
    put_string(writer, NULL, input->name ? input->name : "");
  }
  close_bracket(writer, "]");
  open_bracket(writer, "outputs", "[");
  FOR_EACH (name, function->output_names) {
    put_string(writer, NULL, name);
  }
  close_bracket(writer, "]");
  open_bracket(writer, "writes", "[");
  FOR_EACH (global, function->writes) {
    put_string(writer, NULL, global->name);
  }
  close_bracket(writer, "]");
  put_block(writer, "body", function->body);
  close_bracket(writer, "}");
}

static void put_global(Writer *writer, const Global *global) {
  open_on_new_line(writer, NULL, 1);
  put_string(writer, "name", global->name);
  put_type(writer, global->type);
  put_string(writer, "file_name", global->file_name);
  put_flag(writer, "is_state", global->is_state);
  put_flag(writer, "is_required", global->is_required);
  put_flag(writer, "is_mutable", global->is_mutable);
  put_unless_zero(writer, "width", global->layout.width);
  put_unless_zero(writer, "batch_rank", global->layout.batch_rank);
  put_unless_zero(writer, "depth_rank", global->layout.depth_rank);
  if (global->initializer) {
    put_function(writer, "initializer", global->initializer);
  }
  close_bracket(writer, "}");
}

static void put_sizes(Writer *writer, const DimTable *dims) {
  open_bracket(writer, "dims", "[");
  FOR_EACH (size, writer->module->sizes) {
    put_symbol(writer, NULL, size);
  }
  close_bracket(writer, "]");
  open_bracket(writer, "joint_bounds", "[");
  FOR_EACH (joint, dims->joints) {
    open_bracket(writer, NULL, "{");
    open_bracket(writer, "dims", "[");
    FOR_EACH (size, joint.symbols) {
      put_dim(writer, NULL, size->dim);
    }
    close_bracket(writer, "]");
    put_number(writer, "bound", joint.bound);
    close_bracket(writer, "}");
  }
  close_bracket(writer, "]");
}

void print_module_json(Text *text, Module *module) {
  Writer writer = {.text = text, .module = names_of_module(module)};
  writer.names = names_of_function(writer.module, NULL);
  open_bracket(&writer, NULL, "{");
  put_sizes(&writer, module->dims);
  open_bracket(&writer, "globals", "[");
  FOR_EACH (global, module->globals) {
    put_global(&writer, global);
  }
  close_bracket(&writer, "]");
  open_bracket(&writer, "functions", "[");
  FOR_EACH (function, module->functions) {
    put_function(&writer, NULL, function);
  }
  close_bracket(&writer, "]}\n");
}
