// Matches a weights file with a model's declarations. A file supplies every leaf of a declaration
// or none, so that a misspelt name cannot leave a layer with its initial value unnoticed.
#include "cli/weights.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/suggest.h"
#include "ir/tensor.h"
#include "runtime/io/random.h"
#include "runtime/io/saved.h"
#include "support/sizes.h"

struct Weights {
  Context *context;
  WeightOptions options;
  const char *origin; // The paths, for messages. Null if there are none.
  Checkpoint checkpoint;
  Map tensors; // From a global's name to its StoredTensor.
  Strings unused;
};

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

// Saved state has a leaf under its name in the source if that has no name of its own in files.
static const StoredTensor *find_saved(const Map *by_name, const Global *leaf) {
  const StoredTensor *stored = map_get_string(by_name, leaf->name);
  return stored && snug_file_metadata(stored->file, SNUG_VERSION_KEY) ? stored : NULL;
}

// The one array of a .npy file has no name, so it can only be a model's one weight.
static const StoredTensor *find_tensor(const Map *by_name, const Global *leaf, int leaf_count) {
  const StoredTensor *stored = find_saved(by_name, leaf);
  stored = stored ? stored : map_get_string(by_name, leaf->file_name);
  return !stored && leaf_count == 1 ? map_get_string(by_name, "") : stored;
}

static void find_tensors(Weights *weights, Globals leaves) {
  Context *context = weights->context;
  // From a tensor's name to a leaf that it supplies, or would but for a later file.
  Map readers = {0};
  FOR_EACH (leaf, leaves) {
    const StoredTensor *stored = find_tensor(&weights->checkpoint.by_name, leaf, leaves.count);
    if (stored) {
      tensor_file_check(context, stored->file, stored->tensor, leaf);
      map_put_string(context, &weights->tensors, leaf->name, stored);
      map_put_string(context, &readers, stored->tensor->name, leaf);
      map_put_string(context, &readers, leaf->file_name ? leaf->file_name : leaf->name, leaf);
    }
  }
  FOR_EACH (stored, weights->checkpoint.tensors) {
    const char *name = stored->tensor->name;
    if (!map_get_string(&readers, name) && !snug_saved_is_state(stored->file, name)) {
      PUSH(context, weights->unused, name);
    }
  }
}

static const char *without_digits(Context *context, const char *name) {
  Text text = text_new(context);
  for (; *name; name++) {
    text_append_bytes(&text, name, *name < '0' || *name > '9');
  }
  return text_string(&text);
}

// Checkpoints often carry a counter or a mask for each layer. In a long list, one name stands for
// all that differ from it only in their numbers.
static void note_unused(const Weights *weights) {
  enum { MOST_LISTED_SINGLY = 8 };
  Context *context = weights->context;
  Map by_pattern = {0};
  Vector(Strings *) groups = {0};
  FOR_EACH (name, weights->unused) {
    const char *pattern =
        weights->unused.count > MOST_LISTED_SINGLY ? without_digits(context, name) : name;
    Strings *group = map_get_string(&by_pattern, pattern);
    if (!group) {
      group = NEW(context, Strings);
      map_put_string(context, &by_pattern, pattern, group);
      PUSH(context, groups, group);
    }
    PUSH(context, *group, name);
  }
  fprintf(stderr, "note: unused in '%s':", weights->origin);
  FOR_EACH (group, groups) {
    fprintf(stderr, "%s '%s'", group_at > 0 ? "," : "", group->items[0]);
    if (group->count > 1) {
      fprintf(stderr, " and %d like it", group->count - 1);
    }
  }
  fputs("\n", stderr);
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

// Such a file lacks every weight that training left alone.
static bool is_only_saved_state(const Weights *weights) {
  const Checkpoint *checkpoint = &weights->checkpoint;
  return checkpoint->paths.count == 1 && checkpoint->tensors.count > 0 &&
         snug_file_metadata(checkpoint->tensors.items[0]->file, SNUG_VERSION_KEY);
}

static void note_untrained(const Weights *weights, Globals leaves) {
  fprintf(stderr, "note: '%s' lacks '%s'", weights->origin, leaves.items[0]->name);
  if (leaves.count > 1) {
    fprintf(stderr, " and %d more", leaves.count - 1);
  }
  fputs(", for which the source's initial values are used\n", stderr);
}

// `sibling` is a leaf of the same declaration that the file does supply, or null.
static _Noreturn void fail_missing(const Weights *weights, const Global *leaf,
                                   const Global *sibling) {
  Context *context = weights->context;
  if (!weights->origin) {
    fail_at(context, leaf->location,
            "the weight '%s' has no value; give --weights FILE, or --random-weights", leaf->name);
  }
  Text text = text_new(context);
  text_format(&text, "'%s' has no tensor '%s'", weights->origin, leaf->file_name);
  if (sibling) {
    text_format(&text, ", though it has '%s' and must supply all of '%s' or none",
                sibling->file_name, leaf->declaration);
  }
  text_append(&text, advice_for(weights, leaf->file_name));
  if (is_only_saved_state(weights)) {
    text_append(
        &text,
        " (a checkpoint holds only what training changes; an earlier --weights gives the rest)");
  }
  fail_at(context, leaf->location, "%s", text_string(&text));
}

static void mark_supplied(const Weights *weights, Globals leaves) {
  Map siblings = {0}; // From a declaration to one of its leaves in the file.
  FOR_EACH (leaf, leaves) {
    leaf->is_supplied = weights->options.onnx || map_get_string(&weights->tensors, leaf->name);
    if (leaf->is_supplied) {
      map_put_string(weights->context, &siblings, leaf->declaration, leaf);
    }
  }
  Globals untrained = {0};
  FOR_EACH (leaf, leaves) {
    const Global *sibling = map_get_string(&siblings, leaf->declaration);
    bool is_optional = !leaf->is_required && leaf->initializer;
    if (!leaf->is_supplied && is_optional && is_only_saved_state(weights)) {
      PUSH(weights->context, untrained, leaf);
      continue;
    }
    if (leaf->is_supplied || (!sibling && is_optional)) {
      continue;
    }
    if (sibling || !(weights->options.invents || weights->options.may_be_absent)) {
      fail_missing(weights, leaf, sibling);
    }
    // An initial value, such as ones for a variance, is a better guess than a random one.
    leaf->is_supplied = !weights->options.invents || !leaf->initializer;
  }
  if (untrained.count > 0) {
    note_untrained(weights, untrained);
  }
}

Weights *weights_match(Cleanups *cleanups, Module *module, WeightOptions options) {
  Context *context = cleanups->context;
  Weights *weights = NEW(context, Weights);
  *weights = (Weights){.context = context, .options = options};
  weights->checkpoint = checkpoint_open(cleanups, options.paths);
  FOR_EACH (path, options.paths) {
    weights->origin =
        weights->origin ? string_format(context, "%s' + '%s", weights->origin, path) : path;
  }
  Globals leaves = {0};
  FOR_EACH (global, module->globals) {
    // A state that only training assigns, such as an average of the weights, has been learnt too.
    if (global->file_name || (global->is_state && !global->is_mutable &&
                              find_saved(&weights->checkpoint.by_name, global))) {
      PUSH(context, leaves, global);
    }
  }
  find_tensors(weights, leaves);
  mark_supplied(weights, leaves);
  if (weights->unused.count > 0) {
    note_unused(weights);
  }
  return weights;
}

Strings weights_paths(const Weights *weights) {
  return weights->checkpoint.paths;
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
  uint64_t state = snug_next_random(&seed) ^ hash_bytes(global->name, strlen(global->name));
  for (int64_t i = 0; i < count; i++) {
    int64_t bits = (int64_t)(snug_next_random(&state) >> 11);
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
  const StoredTensor *stored = map_get_string(&weights->tensors, global->name);
  SnugIoError error;
  if (!stored && weights->options.onnx) {
    onnx_read_weight(weights->options.onnx, global->file_name, destination);
  } else if (!stored) {
    invent(global, weights->options.seed, destination);
  } else if (!snug_file_read(stored->file, stored->tensor, global->type.element, destination,
                             &error)) {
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
