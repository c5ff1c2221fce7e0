// Finds what a graph says of its dimensions. ONNX states none of it, and the language wants it
// declared, so the source is evaluated on trial, and its declarations are adjusted to the
// conditions that come up until they no longer change.
//
// - A dimension for which the conditions leave one value is that constant.
// - Any other starts at the least value that they allow. Formulas simplify with that knowledge.
// - One without a bound takes that of the sizes that it meets.
// - Last, a dimension that may be 1 is tried with 0 as well. Doing so sooner would hide the rest,
//   since nearly every condition holds for an empty tensor.
//
// The outcome stands in the source, so an imported model behaves as its file does.
#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/model.h"
#include "ir/dim/search.h"
#include "support/sizes.h"

// The first axis is likely a batch, and any other a sequence's length or an image's side. A trial
// that fails may only have lacked room, so it is repeated with larger placeholders.
enum { GUESSED_BATCH = 8, GUESSED_LENGTH = 256, GROWTH = 16, MOST_GROWTHS = 3, MOST_TRIALS = 12 };

// A size that a dimension has to equal or is broadcast with, or else that it is a part of.
typedef struct Partner {
  const OnnxDim *dim;
  const Dim *size;
  bool is_growth;
} Partner;

typedef struct Inference {
  OnnxModel *model;
  FrontendOptions options;
  Vector(OnnxDim *) dims; // Those that vary among the entry's inputs.
  Context *arena;         // Of the last trial.
  SizeConditions conditions;
  Vector(Partner) partners;
  LackingOptions lacking;
  bool has_compiled;
  int growths;     // Of the placeholders.
  bool lacks_room; // A placeholder may be what limits a dimension.
} Inference;

static void evaluate_source(void *data) {
  Inference *inference = data;
  frontend_evaluate(inference->arena, onnx_source(inference->arena, inference->model),
                    &inference->options);
}

// The dimension that is the whole of a size, or null. One that only state has is bound by a call.
static OnnxDim *dim_of(const Inference *inference, const Dim *size) {
  const Symbol *symbol = dim_symbol(size);
  OnnxDim *dim = symbol ? onnx_spelled_dim(inference->model, symbol->name) : NULL;
  return dim && (symbol->kind == SYMBOL_INPUT || dim->next_spelling) ? dim : NULL;
}

static bool is_sum(const Dim *size) {
  bool is = true;
  for (int i = 0; i < size->term_count; i++) {
    is &= size->terms[i].coefficient > 0;
  }
  return is;
}

// What two sizes have in common cancels, so that P + S meeting Q + S pairs P with Q.
static void add_partners(Inference *inference, const Dim *own, const Dim *other) {
  const Dim *factor = dim_symbol(own) ? dim_constant(own->table, 1) : dim_common_factor(own, other);
  const Dim *excess = dim_exact_divide(dim_subtract(other, own), factor);
  FOR_EACH (symbol, own->symbols) {
    const Dim *size = dim_add(excess, symbol->dim);
    const OnnxDim *dim = dim_of(inference, symbol->dim);
    if (dim && !dim_mentions(size, symbol) && (size == other || is_sum(size))) {
      PUSH(inference->arena, inference->partners, (Partner){dim, size, false});
    }
  }
}

static void list_partners(Inference *inference) {
  Map listed = {0};
  memset(&inference->partners, 0, sizeof inference->partners);
  FOR_EACH (condition, inference->conditions) {
    int key[] = {(int)condition.relation, condition.left->id, condition.right->id};
    if (condition.relation == SIZE_AT_MOST || map_get_bytes(&listed, key, sizeof key)) {
      continue;
    }
    map_put_bytes(inference->arena, &listed, key, sizeof key, condition.left);
    if (condition.relation == SIZE_MEETS) {
      add_partners(inference, condition.left, condition.right);
      add_partners(inference, condition.right, condition.left);
    } else {
      PUSH(inference->arena, inference->partners,
           (Partner){dim_of(inference, condition.left), condition.right, true});
    }
  }
}

static void run_trial(Inference *inference) {
  context_release(inference->arena);
  inference->arena = context_child(inference->model->context);
  inference->conditions = (SizeConditions){0};
  inference->lacking = (LackingOptions){0};
  inference->has_compiled = context_attempt(inference->arena->parent, evaluate_source, inference);
  inference->lacks_room = !inference->has_compiled;
  list_partners(inference);
}

// The conditions of every call that concern one dimension alone, as sizes that cannot be negative.
// `*last` is the last of them.
static Dims margins_of(const Inference *inference, const OnnxDim *dim, SizeCondition *last) {
  Dims margins = {0};
  Map listed = {0};
  FOR_EACH (condition, inference->conditions) {
    if (condition.relation != SIZE_AT_MOST || !condition.is_in_every_call) {
      continue;
    }
    const Dim *factor = dim_common_factor(condition.left, condition.right);
    const Dim *margin = dim_subtract(condition.right, condition.left);
    margin =
        factor->low >= 0 && margin->symbols.count > 1 ? dim_exact_divide(margin, factor) : margin;
    const Symbol *symbol = margin->symbols.count == 1 ? margin->symbols.items[0] : NULL;
    // Each entry binds a symbol of its own for a dimension of the state.
    if (symbol && dim_of(inference, symbol->dim) == dim && !map_get(&listed, margin) &&
        (margins.count == 0 || dim_mentions(margins.items[0], symbol))) {
      map_put(inference->arena, &listed, margin, margin);
      PUSH(inference->arena, margins, margin);
      *last = condition;
    }
  }
  return margins;
}

// The first and the last value of a dimension that may pass the conditions.
static Interval feasible_range(const Inference *inference, const OnnxDim *dim,
                               SizeCondition *last) {
  return dims_feasible(margins_of(inference, dim, last), (Interval){dim->least, dim->bound});
}

// Returns whether the declaration has changed.
static bool narrow(Inference *inference, OnnxDim *dim) {
  SizeCondition last = {0};
  Interval range = feasible_range(inference, dim, &last);
  bool is_placeholder = dim->origin == BOUND_PLACEHOLDER;
  if (range.low >= range.high && is_placeholder && range.low >= dim->bound / 2) {
    inference->lacks_room = true;
    return false;
  }
  if (range.low > range.high) {
    fail_at(inference->model->context, last.location,
            "every call would fail: no %s from %" PRId64 " to %" PRId64
            " suits the graph, whose last condition is %.200s <= %.200s",
            dim->spelling, dim->least, dim->bound, dim_text(last.left), dim_text(last.right));
  }
  if (range.low == range.high && dim->least < dim->bound) {
    dim->size = range.low;
    dim->is_inferred = true;
  }
  bool has_changed = dim->is_inferred || range.low > dim->least;
  dim->least = range.low;
  return has_changed;
}

// The most that a size can be, or -1 while one of its dimensions lacks a bound.
static int64_t bound_of_size(const Inference *inference, const Dim *size, const OnnxDim *without) {
  Interval *ranges = NEW_ARRAY(inference->arena, Interval, size->table->symbol_count);
  FOR_EACH (symbol, size->symbols) {
    const OnnxDim *dim = dim_of(inference, symbol->dim);
    if (!dim || dim == without || (dim->size < 0 && dim->origin == BOUND_PLACEHOLDER)) {
      return -1;
    }
    ranges[symbol->id] = (Interval){dim->least, dim->size >= 0 ? dim->size : dim->bound};
  }
  return size_min(dim_interval_within(size, ranges).high, MAX_TENSOR_BYTES);
}

// Exporters call a decoder's mask "past + 1" long, though it covers any number of new tokens. So
// such a formula also has room for what the graph appends to its dimension.
static bool derive_bound(const Inference *inference, OnnxDim *dim) {
  int64_t bound = onnx_formula_bound(inference->model, dim);
  Words names = strchr(dim->name, '+') ? onnx_formula_names(inference->arena, dim) : (Words){0};
  const OnnxDim *grown = names.count == 1 ? onnx_find_dim(inference->model, names.items[0]) : NULL;
  FOR_EACH (partner, inference->partners) {
    if (partner.dim && partner.dim == (partner.is_growth ? grown : dim)) {
      bound = size_max(bound, bound_of_size(inference, partner.size, dim));
    }
  }
  if (bound < size_max(dim->least, 1) || (dim->origin == BOUND_DERIVED && bound <= dim->bound)) {
    return false;
  }
  dim->origin = BOUND_DERIVED;
  dim->bound = bound;
  return true;
}

// A chain of dimensions takes a round for each link at most.
static bool derive_bounds(const Inference *inference) {
  int rounds = 0;
  for (bool has_changed = true; has_changed && rounds <= inference->dims.count; rounds++) {
    has_changed = false;
    FOR_EACH (dim, inference->dims) {
      if (dim->size < 0 && (dim->origin == BOUND_PLACEHOLDER || dim->origin == BOUND_DERIVED)) {
        has_changed |= derive_bound(inference, dim);
      }
    }
  }
  return rounds > 1;
}

static bool grow_placeholders(Inference *inference) {
  bool has_any = false;
  FOR_EACH (dim, inference->dims) {
    if (dim->size < 0 && dim->origin == BOUND_PLACEHOLDER) {
      dim->bound *= GROWTH;
      has_any = true;
    }
  }
  return has_any;
}

static void settle(Inference *inference) {
  bool has_changed = true;
  for (int trial = 0; has_changed && trial < MOST_TRIALS; trial++) {
    run_trial(inference);
    has_changed = false;
    FOR_EACH (dim, inference->dims) {
      has_changed |= dim->size < 0 && narrow(inference, dim);
    }
    has_changed = has_changed || derive_bounds(inference) ||
                  (inference->lacks_room && inference->growths++ < MOST_GROWTHS &&
                   grow_placeholders(inference));
  }
}

static int64_t guess_for(const OnnxDim *dim) {
  int64_t usual = dim->axis == 0 ? GUESSED_BATCH : GUESSED_LENGTH;
  return dim->least <= usual ? usual : 2 * dim->least;
}

// Whether its bound could follow from those of several others.
static bool is_compound(const Inference *inference, const OnnxDim *dim) {
  bool is = onnx_formula_names(inference->arena, dim).count > 0;
  FOR_EACH (partner, inference->partners) {
    is |= partner.dim == dim && !partner.is_growth && partner.size->term_count > 1;
  }
  return is;
}

// Guesses as few bounds as give all the others.
static void guess_bounds(Inference *inference) {
  for (int takes_compound = 0; takes_compound < 2; takes_compound++) {
    FOR_EACH (dim, inference->dims) {
      if (dim->size < 0 && dim->origin == BOUND_PLACEHOLDER &&
          (takes_compound || !is_compound(inference, dim))) {
        dim->origin = BOUND_GUESSED;
        dim->bound = guess_for(dim);
        dim->example = feasible_range(inference, dim, &(SizeCondition){0}).high;
        // One that others follow is asked for by name, since a fixed shape would cut that link.
        dim->is_unnamed &= !derive_bounds(inference);
      }
    }
  }
}

// The graph may need more than the guesses give, in a way that no one dimension shows: the patches
// of an image have to be as many as its position embeddings. A batch is the last to be doubled.
static void make_guesses_suffice(Inference *inference) {
  enum { MOST_DOUBLINGS = 12 };
  for (int round = 0; round < MOST_DOUBLINGS; round++) {
    run_trial(inference);
    if (inference->has_compiled) {
      return;
    }
    FOR_EACH (dim, inference->dims) {
      if (dim->origin == BOUND_GUESSED && (dim->axis > 0 || round >= MOST_DOUBLINGS / 3)) {
        dim->example = dim->bound *= 2;
      }
    }
    derive_bounds(inference);
  }
}

// Lets some dimensions be 0, as far as the conditions allow. If the source then no longer compiles,
// each half of them is tried by itself.
static void admit_zero(Inference *inference, OnnxDim **dims, int count) {
  for (int i = 0; i < count; i++) {
    dims[i]->least = 0;
  }
  for (bool has_changed = count > 0; has_changed;) {
    run_trial(inference);
    has_changed = false;
    for (int i = 0; i < count; i++) {
      if (dims[i]->least == 0 && feasible_range(inference, dims[i], &(SizeCondition){0}).low > 0) {
        dims[i]->least = 1;
        has_changed = true;
      }
    }
  }
  for (int i = 0; !inference->has_compiled && i < count; i++) {
    dims[i]->least = 1;
  }
  if (!inference->has_compiled && count > 1) {
    admit_zero(inference, dims, count / 2);
    admit_zero(inference, dims + count / 2, count - count / 2);
  }
}

void onnx_infer_sizes(OnnxModel *model, const FrontendOptions *options) {
  Inference inference = {.model = model, .arena = context_child(model->context)};
  FOR_EACH (dim, model->dims) {
    if (dim->port && dim->size < 0) {
      dim->bound = dim->origin == BOUND_OPTION ? dim->bound : guess_for(dim);
      PUSH(model->context, inference.dims, dim);
    }
  }
  derive_bounds(&inference);
  if (options && inference.dims.count > 0) {
    inference.options = *options;
    inference.options.conditions = &inference.conditions;
    inference.options.lacking = &inference.lacking;
    settle(&inference);
  }
  if (inference.lacking.needs) {
    model->lacking = (LackingOptions){string_format(model->context, "%s", inference.lacking.needs),
                                      string_format(model->context, "%s", inference.lacking.flags)};
  }
  guess_bounds(&inference);
  if (inference.has_compiled && inference.growths > 0) {
    make_guesses_suffice(&inference);
  }
  Vector(OnnxDim *) small = {0};
  FOR_EACH (dim, inference.dims) {
    if (inference.has_compiled && dim->size < 0 && dim->least == 1) {
      PUSH(model->context, small, dim);
    }
  }
  bool has_compiled = inference.has_compiled;
  admit_zero(&inference, small.items, small.count);
  FOR_EACH (dim, inference.dims) {
    if (has_compiled && dim->next_spelling && dim->size < 0 && dim->least > 0) {
      fail_with(model->context, STATUS_BAD_USAGE,
                "the state starts empty, but the graph needs %s to be at least %" PRId64
                "; if it keeps one size, fix that with --dim",
                dim->spelling, dim->least);
    }
  }
  context_release(inference.arena);
}
