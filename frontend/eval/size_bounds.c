// Looks up the bound of a size that depends on values, and reports the sizes that have none. A
// setting with the size's name comes first, then the size's own bound, then the one for all sizes.
#include "frontend/eval/size_bounds.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/tensors/known.h"
#include "support/sizes.h"

typedef struct UnboundedSize {
  SizeRequest request;
  const Location *location;
} UnboundedSize;

typedef struct SizeBounds {
  DimSettings declared;
  Names names; // Of all sizes, each once.
  Map listed;
  Vector(UnboundedSize) unbounded;
  Map reported;
  bool uses_general;
} SizeBounds;

SizeBounds *size_bounds_new(Context *context) {
  return NEW(context, SizeBounds);
}

void size_bound_declare(Evaluator *evaluator, const char *name, int64_t most) {
  PUSH(evaluator->context, evaluator->size_bounds->declared, (DimSetting){name, most, false});
}

static int64_t last_setting(DimSettings settings, const char *name, int64_t otherwise) {
  FOR_EACH (setting, settings) {
    otherwise = strcmp(setting.name, name) == 0 ? setting.value : otherwise;
  }
  return otherwise;
}

static int64_t setting_for(const Evaluator *evaluator, const char *name, int64_t otherwise) {
  return last_setting(evaluator->options->max_sizes, name,
                      last_setting(evaluator->size_bounds->declared, name, otherwise));
}

int64_t size_bound_by_name(Evaluator *evaluator, const char *name, int64_t otherwise) {
  SizeBounds *bounds = evaluator->size_bounds;
  if (!map_get_string(&bounds->listed, name)) {
    map_put_string(evaluator->context, &bounds->listed, name, name);
    PUSH(evaluator->context, bounds->names, name);
  }
  return setting_for(evaluator, name, otherwise);
}

static int64_t stand_in(Evaluator *evaluator, SizeRequest request) {
  SizeBounds *bounds = evaluator->size_bounds;
  if (!map_get_string(&bounds->reported, request.name)) {
    map_put_string(evaluator->context, &bounds->reported, request.name, request.name);
    PUSH(evaluator->context, bounds->unbounded,
         (UnboundedSize){request, location_for_user(evaluator->context->location)});
  }
  return size_max(GUESSED_SIZE_BOUND, size_multiply(request.least, 2));
}

SizeBound size_bound(Evaluator *evaluator, SizeRequest request) {
  int64_t named = size_bound_by_name(evaluator, request.name, NO_SIZE_BOUND);
  SizeBound bound = {size_min(named, request.own), .is_own = request.own <= named};
  if (bound.most == NO_SIZE_BOUND) {
    bound = (SizeBound){setting_for(evaluator, "", NO_SIZE_BOUND), .is_general = true};
    bound.most = bound.most == NO_SIZE_BOUND ? stand_in(evaluator, request) : bound.most;
    evaluator->size_bounds->uses_general = true;
  }
  if (request.least > bound.most) {
    Context *context = evaluator->context;
    FAIL(evaluator, "the size `%s` is at least %" PRId64 ", beyond its bound %" PRId64 "%s",
         request.name, request.least, bound.most,
         bound.is_own ? ""
                      : string_format(context, "; compile with --max-size %s=%" PRId64 " or more",
                                      request.name, request.least));
  }
  return bound;
}

const char *size_bound_advice(Evaluator *evaluator, const char *name) {
  return string_format(evaluator->context,
                       "the size `%s` is {0}, beyond its bound {1}; compile with --max-size %s={0} "
                       "or more",
                       name, name);
}

// Adds the option that fixes each input that decides the size. Returns false if that would not make
// it known.
static bool list_deciding_inputs(Evaluator *evaluator, const Value *scalar, Map *seen,
                                 Text *flags) {
  Values sources = scalar ? unknown_sources(evaluator, scalar) : (Values){0};
  FOR_EACH (source, sources) {
    bool is_input = !source->node && !source->block->parent;
    if (!is_input || !shape_is_constant(source->type.shape)) {
      return false;
    }
    if (!map_get(seen, source)) {
      map_put(evaluator->context, seen, source, source);
      text_format(flags, " --const %s",
                  shell_assignment(evaluator->context, source->name, "FILE.npy"));
    }
  }
  return sources.count > 0;
}

const char *options_that_fix(Evaluator *evaluator, Value *scalar) {
  Text flags = text_new(evaluator->context);
  Fact fact = known_fact(evaluator, scalar, (Shape){0});
  if (fact.kind != FACT_SIZE) {
    return list_deciding_inputs(evaluator, scalar, &(Map){0}, &flags) ? text_string(&flags) : NULL;
  }
  FOR_EACH (symbol, fact.dim->symbols) {
    if (symbol->kind != SYMBOL_INPUT) {
      return NULL;
    }
    text_format(&flags, " --dim %s=%" PRId64, symbol->name, size_max(symbol->low, 1));
  }
  return text_string(&flags);
}

void check_sizes_bounded(Evaluator *evaluator) {
  enum { MOST_LISTED = 12 };
  Context *context = evaluator->context;
  const SizeBounds *bounds = evaluator->size_bounds;
  if (bounds->unbounded.count == 0) {
    return;
  }
  Text sizes = text_new(context);
  Text inputs = text_new(context);
  Map seen = {0};
  bool can_fix_inputs = true;
  int64_t guess = GUESSED_SIZE_BOUND;
  FOR_EACH (size, bounds->unbounded) {
    if (size_at < MOST_LISTED) {
      text_format(&sizes, "\n  a bound for the size `%s`, which depends on values (%s)",
                  size.request.name, location_text(context, size.location));
    }
    can_fix_inputs &= list_deciding_inputs(evaluator, size.request.scalar, &seen, &inputs);
    guess = size_max(guess, size_multiply(size.request.least, 2));
  }
  if (bounds->unbounded.count > MOST_LISTED) {
    text_format(&sizes, "\n  and %d more", bounds->unbounded.count - MOST_LISTED);
  }
  const char *flag = string_format(context, " --max-size %" PRId64, guess);
  if (evaluator->options->lacking) {
    *evaluator->options->lacking = (LackingOptions){text_string(&sizes), flag};
    return;
  }
  fail_with(context, STATUS_BAD_USAGE,
            "to plan its memory, '%s' needs:%s\n%sAdd this option, with your own value (--max-size "
            "NAME=N bounds one size):\n %s",
            evaluator->model.sources.items[0]->path, text_string(&sizes),
            can_fix_inputs
                ? string_format(context, "Fixing inputs would also do:%s\n", text_string(&inputs))
                : "",
            flag);
}

void check_size_settings_used(Evaluator *evaluator) {
  Context *context = evaluator->context;
  const SizeBounds *bounds = evaluator->size_bounds;
  FOR_EACH (setting, evaluator->options->max_sizes) {
    if (*setting.name && !map_get_string(&bounds->listed, setting.name)) {
      Text names = text_new(context);
      FOR_EACH (name, bounds->names) {
        text_format(&names, "%s`%s`", name_at ? ", " : "", name);
      }
      fail_with(context, STATUS_BAD_USAGE,
                "the model has no size `%s` that depends on values; it has %s", setting.name,
                names.length ? text_string(&names) : "none");
    }
  }
  if (!bounds->uses_general && last_setting(evaluator->options->max_sizes, "", -1) >= 0) {
    PUSH(context, evaluator->model.idle_settings, "--max-size");
  }
}
