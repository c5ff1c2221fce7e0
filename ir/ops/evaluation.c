// The interpreter's main loop: runs a block node by node, and frees each tensor after its last use.
#include "ir/ops/evaluation.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/sizes.h"

typedef struct ValueSlot {
  Tensor tensor;
  bool is_owned;
  const Node *last_user; // In the value's own block. Null for one of that block's results.
} ValueSlot;

// A use inside a block counts as a use by the block's node, which lists it among its captures.
static void find_last_users(ValueSlot *slots, const Block *block) {
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node->input_count; i++) {
      if (node->inputs[i]->block == block) {
        slots[node->inputs[i]->id].last_user = node;
      }
    }
    for (int i = 0; i < node->result_count; i++) {
      slots[node->results[i]->id].last_user = node;
    }
    for (int i = 0; i < node->block_count; i++) {
      find_last_users(slots, node->blocks[i]);
    }
  }
  FOR_EACH (result, block->results) {
    if (result->block == block) {
      slots[result->id].last_user = NULL;
    }
  }
}

Evaluation evaluation_new(Module *module, const Function *function, Heap *heap) {
  Evaluation evaluation = {.context = module->context, .heap = heap};
  evaluation.slots = heap_allocate(heap, function->value_count, sizeof(ValueSlot));
  evaluation.symbols = heap_allocate(heap, module->dims->symbol_count, sizeof(int64_t));
  find_last_users(evaluation.slots, function->body);
  return evaluation;
}

static void release(ValueSlot *slot) {
  if (slot->is_owned) {
    heap_free(slot->tensor.data);
  }
  slot->tensor.data = NULL;
  slot->is_owned = false;
}

static void release_results(Evaluation *evaluation, const Block *block) {
  FOR_EACH (result, block->results) {
    if (result->block == block) {
      release(&evaluation->slots[result->id]);
    }
  }
}

static void release_dying(Evaluation *evaluation, const Node *node, Value **values, int count) {
  for (int i = 0; i < count; i++) {
    if (evaluation->slots[values[i]->id].last_user == node) {
      release(&evaluation->slots[values[i]->id]);
    }
  }
}

void evaluation_run(Evaluation *evaluation, const Block *block, const void *const *arguments) {
  const Location *outer = evaluation->context->location;
  release_results(evaluation, block);
  FOR_EACH (parameter, block->parameters) {
    evaluation_borrow(evaluation, parameter, arguments[parameter->index]);
  }
  FOR_EACH (node, block->nodes) {
    evaluation->context->location = node->location;
    node->op->evaluate(evaluation, node);
    for (int i = 0; i < node->block_count; i++) {
      release_results(evaluation, node->blocks[i]);
    }
    release_dying(evaluation, node, node->inputs, node->input_count);
    release_dying(evaluation, node, node->results, node->result_count);
  }
  evaluation->context->location = outer;
}

const Tensor *evaluation_value(const Evaluation *evaluation, const Value *value) {
  return &evaluation->slots[value->id].tensor;
}

// Gives the value's tensor its type at the present sizes, and no data.
static ValueSlot *shaped_slot(Evaluation *evaluation, const Value *value) {
  Context *context = evaluation->context;
  ValueSlot *slot = &evaluation->slots[value->id];
  Tensor *tensor = &slot->tensor;
  Shape shape = value->type.shape;
  *tensor = (Tensor){.element = value->type.element, .rank = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    tensor->shape[axis] = evaluation_dim(evaluation, shape.dims[axis]);
    if (tensor->shape[axis] < 0) {
      fail_at(context, context->location, "axis %d of %s has the length %" PRId64, axis,
              type_text(context, value->type), tensor->shape[axis]);
    }
  }
  tensor->count = tensor_span(tensor, 0, shape.rank);
  return slot;
}

Tensor *evaluation_result(Evaluation *evaluation, const Node *node, int result) {
  ValueSlot *slot = shaped_slot(evaluation, node->results[result]);
  Tensor *tensor = &slot->tensor;
  tensor->data =
      heap_allocate(evaluation->heap, tensor->count, snug_element_bytes(tensor->element));
  slot->is_owned = true;
  return tensor;
}

Tensor *evaluation_result_from(Evaluation *evaluation, const Node *node, int result,
                               const Tensor *source) {
  Tensor *tensor = evaluation_result(evaluation, node, result);
  if (tensor->count != source->count) {
    fail_at(evaluation->context, node->location,
            "cannot reshape %" PRId64 " elements into %" PRId64, source->count, tensor->count);
  }
  if (tensor->count > 0) {
    memcpy(tensor->data, source->data, tensor_bytes(tensor));
  }
  return tensor;
}

void evaluation_borrow(Evaluation *evaluation, const Value *value, const void *data) {
  shaped_slot(evaluation, value)->tensor.data = (void *)data;
}

void evaluate_copy(Evaluation *evaluation, const Node *node) {
  evaluation_result_from(evaluation, node, 0, evaluation_operand(evaluation, node, 0));
}

// An f16 is computed on as an f32, in which none of its values is subnormal.
static bool is_flushed(const Evaluation *evaluation, Element element, Scalar value) {
  return snug_element_is_float(element) && !evaluation->keep_subnormals &&
         fabs(value.real) < (element == SNUG_F64 ? DBL_MIN : FLT_MIN);
}

Scalar evaluation_load(const Evaluation *evaluation, const Tensor *tensor, int64_t position) {
  Scalar value = scalar_load(tensor->element, tensor->data, position);
  if (is_flushed(evaluation, tensor->element, value)) {
    value.real = copysign(0, value.real);
  }
  return value;
}

// A tiny value is judged once it is rounded, since it may round up to a normal one.
void evaluation_store(const Evaluation *evaluation, Tensor *tensor, int64_t position,
                      Scalar value) {
  scalar_store(tensor->element, tensor->data, position, value);
  if (is_flushed(evaluation, tensor->element, value)) {
    Scalar flushed = evaluation_load(evaluation, tensor, position);
    scalar_store(tensor->element, tensor->data, position, flushed);
  }
}

void evaluation_fail(const Evaluation *evaluation, const char *message, const char *first,
                     const char *second) {
  Text text = text_new(evaluation->context);
  for (const char *at = message; *at; at++) {
    if (at[0] == '{' && (at[1] == '0' || at[1] == '1') && at[2] == '}') {
      text_append(&text, at[1] == '0' ? first : second);
      at += 2;
    } else {
      text_append_bytes(&text, at, 1);
    }
  }
  fail_at(evaluation->context, evaluation->context->location, "%s", text_string(&text));
}

int64_t tensor_span(const Tensor *tensor, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; axis++) {
    count = size_multiply(count, tensor->shape[axis]);
  }
  return count;
}
