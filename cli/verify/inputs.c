// Chooses the inputs of a trial.
#include "cli/verify/trial.h"

#include <inttypes.h>

#include "io/inputs.h"
#include "ir/ops/op.h"
#include "support/sizes.h"

// Elements and multiplications: about a tenth of a second of the interpreter.
#define MODEST_WORK 1e7

// Sizes do not shrink below this, since a size of 1 hides most mistakes in indices.
enum { SMALLEST_SIZE = 3 };

// `values` holds the entry's sizes. Any other symbol counts at its bound.
static double estimate_dim(const Dim *dim, int64_t *values) {
  FOR_EACH (symbol, dim->symbols) {
    if (symbol->kind != SYMBOL_INPUT) {
      values[symbol->id] = symbol->high;
    }
  }
  return (double)dim_evaluate(dim, values);
}

static double estimate_count(Shape shape, int64_t *values) {
  double count = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    count *= estimate_dim(shape.dims[axis], values);
  }
  return count;
}

static double estimate_work(const Block *block, int64_t *values) {
  double total = 0;
  FOR_EACH (node, block->nodes) {
    const Attributes *attributes = node->attributes;
    double work = node->result_count > 0 ? estimate_count(node->results[0]->type.shape, values) : 0;
    if (node->op->class == CLASS_CONTRACT) {
      const Dim *const *right = node->inputs[1]->type.shape.dims;
      work *=
          estimate_count((Shape){attributes->depth_rank, right + attributes->batch_rank}, values);
    }
    double rounds = node->op->class == CLASS_LOOP ? estimate_dim(attributes->dim, values) : 1;
    for (int i = 0; i < node->block_count; i++) {
      work += rounds * estimate_work(node->blocks[i], values);
    }
    total += work;
  }
  return total;
}

// Takes a third off the largest of the sizes that are above `least`. Returns whether there was one.
static bool shrink(Symbols symbols, int64_t *values, int64_t least) {
  const Symbol *largest = NULL;
  FOR_EACH (symbol, symbols) {
    int64_t value = values[symbol->id];
    if (value > size_max(least, symbol->low) && (!largest || value > values[largest->id])) {
      largest = symbol;
    }
  }
  if (largest) {
    int64_t *value = &values[largest->id];
    *value = size_max(size_max(least, largest->low), *value - size_ceil_divide(*value, 3));
  }
  return largest != NULL;
}

static bool exceeds(JointBound joint, const int64_t *values) {
  int64_t product = 1;
  FOR_EACH (symbol, joint.symbols) {
    product = size_multiply(product, size_max(values[symbol->id], symbol->low));
  }
  return product > joint.bound;
}

// As NAME=VALUE.
static Strings modest_sizes(const Module *module, const Function *function) {
  Context *context = module->context;
  int64_t *values = NEW_ARRAY(context, int64_t, module->dims->symbol_count);
  FOR_EACH (symbol, function->sizes) {
    values[symbol->id] = symbol->high;
  }
  FOR_EACH (joint, module->dims->joints) {
    while (exceeds(joint, values) && shrink(joint.symbols, values, 0)) {
    }
  }
  while (estimate_work(function->body, values) > MODEST_WORK &&
         shrink(function->sizes, values, SMALLEST_SIZE)) {
  }
  Strings settings = {0};
  FOR_EACH (symbol, function->sizes) {
    PUSH(context, settings,
         string_format(context, "%s=%" PRId64, symbol->name, values[symbol->id]));
  }
  return settings;
}

void trial_choose_inputs(TrialCall *trial, const Function *function, const SnugEntryInfo *entry) {
  const Session *session = trial->session;
  Context *context = session->context;
  Strings given = session->options.inputs;
  Strings dims = given.count > 0 ? (Strings){0} : modest_sizes(session->model.module, function);
  SnugInputRequest request = {
      .arguments = given.items,
      .argument_count = given.count,
      .dims = dims.items,
      .dim_count = dims.count,
      .random = true,
      .seed = session->options.seed,
  };
  void **inputs = NEW_ARRAY(context, void *, entry->input_count);
  for (int i = 0; i < entry->input_count; i++) {
    inputs[i] = NEW_ARRAY(context, char, entry->inputs[i].bytes);
  }
  int64_t *sizes = NEW_ARRAY(context, int64_t, entry->size_count);
  SnugIoError error;
  if (!snug_gather_inputs(entry, &request, inputs, sizes, &error)) {
    fail_with_io(context, &error);
  }
  trial->sizes = sizes;
  trial->inputs = (const void *const *)inputs;
}
