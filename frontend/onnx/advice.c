// Reports all that a model's inputs still need in one message, with options that would do.
#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/model.h"

typedef struct Advice {
  Context *context;
  Text needs;
  Text flags;
} Advice;

static void add_flag(Advice *advice, const char *flag, const char *name, const char *value) {
  text_format(&advice->flags, " %s %s", flag,
              shell_assignment(advice->context, onnx_escape(advice->context, name), value));
}

static bool is_open(const OnnxDim *dim) {
  return dim && dim->size < 0 && dim->origin == BOUND_GUESSED;
}

static void ask_for_bound(Advice *advice, const OnnxDim *dim) {
  text_format(&advice->needs, "\n  a bound for the dimension %s of the input %s", dim->spelling,
              onnx_quote(advice->context, dim->port->input.name));
  add_flag(advice, "--max-dim", dim->spelling,
           string_format(advice->context, "%" PRId64, dim->bound));
}

// The shape keeps the names of its other dimensions, so that they keep their bounds.
static void ask_for_shape(Advice *advice, const OnnxPort *port) {
  Context *context = advice->context;
  Text declared = text_new(context);
  Words example = {0};
  const char *separator = "x";
  FOR_EACH (size, port->sizes) {
    const OnnxDim *dim = port->dims.items[size_at];
    bool is_unnamed = dim && dim->is_unnamed;
    text_format(&declared, "%s%s", size_at ? ", " : "", is_unnamed ? "?" : size);
    if (is_unnamed && (is_open(dim) || dim->is_inferred)) {
      int64_t length = dim->is_inferred ? dim->size : size_at ? dim->example : dim->least;
      size = string_format(context, "%" PRId64, length ? length : 1);
    }
    separator = strchr(size, 'x') ? "," : separator;
    PUSH(context, example, size);
  }
  text_format(&advice->needs, "\n  the shape of the input %s, which is %s",
              onnx_quote(context, port->input.name),
              port->has_rank ? string_format(context, "[%s]", text_string(&declared))
                             : "not stated");
  Text shape = text_new(context);
  FOR_EACH (size, example) {
    text_format(&shape, "%s%s", size_at ? separator : "", size);
  }
  add_flag(advice, "--shape", port->input.name,
           port->has_rank ? text_string(&shape) : "1x3x224x224");
}

static void advise_on(Advice *advice, const OnnxPort *port, bool accepts_guesses) {
  if (onnx_lacks_value(port)) {
    text_format(&advice->needs, "\n  the value of the input %s, which decides a shape",
                onnx_quote(advice->context, port->input.name));
    add_flag(advice, "--const", port->input.name, "FILE.npy");
    return;
  }
  bool needs_shape = !port->has_rank;
  FOR_EACH (dim, port->dims) {
    if (!accepts_guesses && is_open(dim) && dim->port == port && dim->axis == dim_at) {
      needs_shape |= dim->is_unnamed;
      if (!dim->is_unnamed) {
        ask_for_bound(advice, dim);
      }
    }
  }
  if (needs_shape) {
    ask_for_shape(advice, port);
  }
}

void onnx_ask_for_options(const OnnxModel *model, bool accepts_guesses) {
  Context *context = model->context;
  Advice advice = {context, text_new(context), text_new(context)};
  bool has_cache = false;
  FOR_EACH (port, model->ports) {
    has_cache |= !model->decoder.tokens && strstr(port->input.name, "past_key_values");
    if (port->next || onnx_is_in_signature(port)) {
      advise_on(&advice, port, accepts_guesses);
    }
  }
  if (advice.needs.length > 0 && model->lacking.needs) {
    text_append(&advice.needs, model->lacking.needs);
    text_append(&advice.flags, model->lacking.flags);
  }
  if (advice.needs.length > 0) {
    fail_with(context, STATUS_BAD_USAGE,
              "to plan its memory, '%s' needs:%s\n%sAdd these options, with your own values (--dim "
              "fixes a dimension instead of bounding it):\n %s",
              model->path, text_string(&advice.needs),
              has_cache ? "If it is to generate text, --context N is all that it needs.\n" : "",
              text_string(&advice.flags));
  }
}
