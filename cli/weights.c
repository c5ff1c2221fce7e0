// Matches a weights file with a model's declarations. A file supplies every leaf of a declaration
// or none, so that a misspelt name cannot leave a layer with its initial value unnoticed.
#include "cli/weights.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/suggest.h"
#include "ir/tensor.h"
#include "support/sizes.h"

struct Weights {
  Context *context;
  WeightOptions options;
  const SnugFile *file;
  Map tensors; // From a global's name to its tensor in the file.
  Strings unused;
};

void fail_with_io(Context *context, const SnugIoError *error) {
  fail_with(context, error->status == SNUG_BAD_USAGE ? STATUS_BAD_USAGE : STATUS_BAD_INPUT, "%s",
            error->message);
}

static void close_file(void *file) {
  snug_file_close(file);
}

const SnugFile *tensor_file_open(Cleanups *cleanups, const char *path) {
  SnugIoError error;
  SnugFile *file = snug_file_open(path, &error);
  if (!file) {
    fail_with_io(cleanups->context, &error);
  }
  cleanups_add(cleanups, close_file, file);
  return file;
}

SnugShape global_shape(const Global *global) {
  SnugShape shape = {.rank = global->type.shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    shape.axes[axis] = global->type.shape.dims[axis]->constant;
  }
  return shape;
}

void tensor_file_check(Context *context, const SnugFile *file, const SnugFileTensor *tensor,
                       const Global *global) {
  SnugIoError error;
  if (!snug_file_check(file, tensor, global->type.element, &error)) {
    fail_at(context, global->location, "%s", error.message);
  }
  SnugShape wanted = global_shape(global);
  const SnugShape *found = &tensor->shape;
  if (!snug_shape_equal(&wanted, found)) {
    bool is_transposed = wanted.rank == 2 && found->rank == 2 && wanted.axes[0] == found->axes[1] &&
                         wanted.axes[1] == found->axes[0];
    fail_at(context, global->location, "'%s' is declared with the shape %s, but is %s in '%s'%s",
            global->name, snug_shape_text(&wanted).text, snug_shape_text(found).text,
            snug_file_path(file), is_transposed ? "; is it transposed?" : "");
  }
}

// The one array of a .npy file has no name, so it can only be a model's one weight.
static const SnugFileTensor *find_tensor(const SnugFile *file, const Global *leaf, int leaf_count) {
  const SnugFileTensor *tensor = snug_file_find(file, leaf->file_name);
  if (!tensor && leaf_count == 1) {
    return snug_file_find(file, "");
  }
  return tensor;
}

static void find_tensors(Weights *weights, Globals leaves) {
  Context *context = weights->context;
  int64_t count = snug_file_count(weights->file);
  bool *is_used = NEW_ARRAY(context, bool, count);
  FOR_EACH (leaf, leaves) {
    const SnugFileTensor *tensor = find_tensor(weights->file, leaf, leaves.count);
    if (tensor) {
      tensor_file_check(context, weights->file, tensor, leaf);
      map_put_string(context, &weights->tensors, leaf->name, tensor);
      is_used[tensor->index] = true;
    }
  }
  for (int64_t i = 0; i < count; i++) {
    if (!is_used[i]) {
      PUSH(context, weights->unused, snug_file_tensor(weights->file, i)->name);
    }
  }
}

// Files often have a prefix more or less than the source, as in "model.w" for "w".
static const char *advice_for(const Weights *weights, const char *name) {
  Context *context = weights->context;
  const char *as_ending = string_format(context, ".%s", name);
  FOR_EACH (unused, weights->unused) {
    if (string_ends_with(unused, as_ending) ||
        string_ends_with(name, string_format(context, ".%s", unused))) {
      return string_format(context, "; did you mean '%s'? `from` renames a declaration", unused);
    }
  }
  return weights->unused.count > 0 ? suggestion(context, name, weights->unused, "unused tensors")
                                   : "";
}

// `sibling` is a leaf of the same declaration that the file does supply, or null.
static _Noreturn void fail_missing(const Weights *weights, const Global *leaf,
                                   const Global *sibling) {
  Context *context = weights->context;
  if (!weights->file) {
    fail_at(context, leaf->location,
            "the weight '%s' has no value; give --weights FILE, or --random-weights", leaf->name);
  }
  Text text = text_new(context);
  text_format(&text, "'%s' has no tensor '%s'", weights->options.path, leaf->file_name);
  if (sibling) {
    text_format(&text, ", though it has '%s' and must supply all of '%s' or none",
                sibling->file_name, leaf->declaration);
  }
  text_append(&text, advice_for(weights, leaf->file_name));
  fail_at(context, leaf->location, "%s", text_string(&text));
}

static void mark_supplied(const Weights *weights, Globals leaves) {
  Map siblings = {0}; // From a declaration to one of its leaves in the file.
  FOR_EACH (leaf, leaves) {
    leaf->is_supplied = map_get_string(&weights->tensors, leaf->name) != NULL;
    if (leaf->is_supplied) {
      map_put_string(weights->context, &siblings, leaf->declaration, leaf);
    }
  }
  FOR_EACH (leaf, leaves) {
    const Global *sibling = map_get_string(&siblings, leaf->declaration);
    if (leaf->is_supplied || (!sibling && !leaf->is_required && leaf->initializer)) {
      continue;
    }
    if (sibling || !(weights->options.invents || weights->options.may_be_absent)) {
      fail_missing(weights, leaf, sibling);
    }
    // An initial value, such as ones for a variance, is a better guess than a random one.
    leaf->is_supplied = !weights->options.invents || !leaf->initializer;
  }
}

Weights *weights_match(Cleanups *cleanups, Module *module, WeightOptions options) {
  Context *context = cleanups->context;
  Weights *weights = NEW(context, Weights);
  *weights = (Weights){.context = context, .options = options};
  Globals leaves = {0};
  FOR_EACH (global, module->globals) {
    if (global->file_name) {
      PUSH(context, leaves, global);
    }
  }
  if (options.path) {
    weights->file = tensor_file_open(cleanups, options.path);
    find_tensors(weights, leaves);
  }
  mark_supplied(weights, leaves);
  if (weights->unused.count > 0) {
    fprintf(stderr, "note: unused in '%s':", options.path);
    FOR_EACH (name, weights->unused) {
      fprintf(stderr, "%s '%s'", name_at > 0 ? "," : "", name);
    }
    fputs("\n", stderr);
  }
  return weights;
}

// One step of SplitMix64.
static uint64_t next_random(uint64_t *state) {
  uint64_t bits = *state += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

// The rows of a matrix have a length near 1, so that products neither vanish nor overflow. A vector
// may be a scale or a variance, so it is positive; an integer may be an index, so it is 0 or 1.
static void invent(const Global *global, uint64_t seed, void *destination) {
  SnugShape shape = global_shape(global);
  int64_t count = snug_shape_count(&shape);
  Element element = global->type.element;
  double low = 0.0625;
  double high = 1;
  if (shape.rank >= 2 && count > 0) {
    high = sqrt(3.0 * (double)shape.axes[0] / (double)count);
    low = -high;
  }
  uint64_t state = next_random(&seed) ^ hash_bytes(global->name, strlen(global->name));
  for (int64_t i = 0; i < count; i++) {
    int64_t bits = (int64_t)(next_random(&state) >> 11);
    double real = low + (high - low) * 0x1p-53 * (double)bits;
    if (element == SNUG_F32) {
      ((float *)destination)[i] = (float)real;
    } else {
      scalar_store(element, destination, i,
                   snug_element_is_float(element) ? (Scalar){.real = real}
                                                  : (Scalar){.integer = bits & 1});
    }
  }
}

void weights_read(const Weights *weights, const Global *global, void *destination) {
  const SnugFileTensor *tensor = map_get_string(&weights->tensors, global->name);
  SnugIoError error;
  if (!tensor) {
    invent(global, weights->options.seed, destination);
  } else if (!snug_file_read(weights->file, tensor, global->type.element, destination, &error)) {
    fail_at(weights->context, global->location, "%s", error.message);
  }
}

void weights_check_values(const Weights *weights, const Module *module) {
  Globals stored = {0};
  int64_t largest = 0;
  FOR_EACH (global, module->globals) {
    if (map_get_string(&weights->tensors, global->name)) {
      PUSH(weights->context, stored, global);
      largest = size_max(largest, type_bytes(module->dims, global->type));
    }
  }
  void *value = NEW_ARRAY(weights->context, char, largest);
  FOR_EACH (global, stored) {
    weights_read(weights, global, value);
  }
}
