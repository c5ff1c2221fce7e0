// Determines the sizes of a model's inputs. An axis takes the first of these that it has: a number
// in the file or in --shape, a dimension that an option sets, or its length in a tensor that the
// user supplied. All sizes that remain unknown are reported in one message.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/model.h"
#include "io/literal.h"
#include "support/sizes.h"

// Guessed bounds, for the user to edit: the first axis is likely a batch, and any other a
// sequence's length or an image's side.
enum { GUESSED_BATCH = 8, GUESSED_LENGTH = 256 };

typedef struct InputAxis {
  int64_t size; // Or -1.
  OnnxDim *dim; // Or null.
} InputAxis;

typedef struct InputAxes {
  int rank; // Or -1.
  InputAxis items[MAX_RANK];
} InputAxes;

typedef struct InputResolver {
  OnnxModel *model;
  Context *context;
  const OnnxOptions *options;
  Map dims;  // By name.
  Map asked; // The dimensions that the message has.
  Text needs;
  Text flags;
} InputResolver;

static OnnxDim *dim_named(InputResolver *resolver, const char *name) {
  Context *context = resolver->context;
  OnnxDim *dim = map_get_string(&resolver->dims, name);
  if (!dim) {
    dim = NEW(context, OnnxDim);
    *dim = (OnnxDim){.name = name, .size = -1, .bound = -1, .seen = -1};
    dim->spelling = onnx_identifier(context, &resolver->model->spellings, name, "size");
    map_put_string(context, &resolver->dims, name, dim);
    PUSH(context, resolver->model->dims, dim);
  }
  return dim;
}

// In an option, a dimension answers to its name in the source as well. Null if there is none.
static OnnxDim *dim_in_option(const InputResolver *resolver, const char *name) {
  OnnxDim *found = map_get_string(&resolver->dims, name);
  FOR_EACH (dim, resolver->model->dims) {
    found = !found && strcmp(dim->spelling, name) == 0 ? dim : found;
  }
  return found;
}

// Exporters write an open size as -1, "" or "?" too.
static InputAxes declared_axes(InputResolver *resolver, const OnnxPort *port) {
  const TypeProto *type = port->proto->type;
  const ShapeProto *shape = type && type->tensor ? type->tensor->shape : NULL;
  InputAxes axes = {.rank = shape && shape->n_dim <= MAX_RANK ? (int)shape->n_dim : -1};
  for (int i = 0; i < axes.rank; i++) {
    const AxisProto *axis = shape->dim[i];
    axes.items[i].size = -1;
    if (axis->size_case == AXIS_PROTO__SIZE_DIM_VALUE) {
      axes.items[i].size = size_max(axis->dim_value, -1);
    } else if (axis->size_case == AXIS_PROTO__SIZE_DIM_PARAM && *axis->dim_param &&
               strcmp(axis->dim_param, "?") != 0) {
      axes.items[i].dim = dim_named(resolver, axis->dim_param);
    }
  }
  return axes;
}

static const char *axes_text(Context *context, const InputAxes *axes) {
  Text text = text_new(context);
  for (int i = 0; i < axes->rank; i++) {
    InputAxis axis = axes->items[i];
    text_append(&text, i ? ", " : "");
    text_append(&text, axis.size >= 0 ? string_format(context, "%" PRId64, axis.size)
                       : axis.dim     ? axis.dim->spelling
                                      : "?");
  }
  return string_format(context, "[%s]", text_string(&text));
}

// Commas may stand for the `x`s, and must where a name has an `x` in it.
static InputAxes parse_shape(InputResolver *resolver, const OnnxInput *input) {
  const char *at = input->shape_option;
  const char *separator = strchr(at, ',') ? "," : "x";
  InputAxes axes = {0};
  while (*at) {
    int length = (int)strcspn(at, separator);
    const char *word = string_format(resolver->context, "%.*s", length, at);
    uint64_t size = 0;
    bool is_name = isalpha((unsigned char)*word) || *word == '_';
    if (axes.rank == MAX_RANK ||
        (!is_name && (!snug_parse_unsigned(word, &size) || size > MAX_TENSOR_BYTES))) {
      fail_with(resolver->context, STATUS_BAD_USAGE,
                "--shape needs up to %d sizes or names, as in %s=Bx3x224x224, not '%s'", MAX_RANK,
                input->name, input->shape_option);
    }
    const OnnxDim *known = dim_in_option(resolver, word);
    axes.items[axes.rank++] = is_name
                                  ? (InputAxis){-1, dim_named(resolver, known ? known->name : word)}
                                  : (InputAxis){(int64_t)size, NULL};
    at += length + (at[length] != '\0');
  }
  return axes;
}

static bool agree(const InputAxes *declared, const InputAxes *other) {
  for (int i = 0; i < declared->rank && i < other->rank; i++) {
    int64_t size = declared->items[i].size;
    if (size >= 0 && other->items[i].size >= 0 && other->items[i].size != size) {
      return false;
    }
  }
  return declared->rank < 0 || declared->rank == other->rank;
}

// Unifies a shape with the declared one, which gives sizes to the named dimensions of that.
static void meet(InputResolver *resolver, const OnnxInput *input, const InputAxes *declared,
                 const InputAxes *other, bool is_option) {
  Context *context = resolver->context;
  if (!agree(declared, other)) {
    fail_with(context, is_option ? STATUS_BAD_USAGE : STATUS_BAD_INPUT,
              "the input %s has the shape %s, but %s %s", onnx_quote(context, input->name),
              axes_text(context, declared), is_option ? "--shape says" : "is given as",
              axes_text(context, other));
  }
  for (int i = 0; i < declared->rank; i++) {
    if (declared->items[i].dim && other->items[i].size >= 0) {
      declared->items[i].dim->seen = other->items[i].size;
    }
  }
}

static bool is_set(const OnnxDim *dim) {
  return dim && (dim->size >= 0 || dim->bound >= 0);
}

static void take_shape_option(InputResolver *resolver, const OnnxInput *input, InputAxes *axes) {
  InputAxes option = parse_shape(resolver, input);
  meet(resolver, input, axes, &option, true);
  *axes = option;
}

static void check_size(InputResolver *resolver, const OnnxInput *input, const OnnxDim *dim,
                       int64_t size) {
  if (dim->size >= 0 ? size != dim->size : dim->bound >= 0 && size > dim->bound) {
    fail_with(resolver->context, STATUS_BAD_INPUT,
              "the input %s is given as %s, which makes %s %" PRId64 ", but that is %s %" PRId64,
              onnx_quote(resolver->context, input->name), snug_shape_text(input->given).text,
              dim->spelling, size, dim->size >= 0 ? "fixed to" : "at most",
              dim->size >= 0 ? dim->size : dim->bound);
  }
}

static void take_given(InputResolver *resolver, const OnnxInput *input, InputAxes *axes) {
  InputAxes given = {.rank = input->given->rank};
  for (int i = 0; i < given.rank; i++) {
    given.items[i].size = input->given->axes[i];
  }
  meet(resolver, input, axes, &given, false);
  for (int i = 0; i < given.rank; i++) {
    OnnxDim *dim = axes->items[i].dim;
    if (dim) {
      check_size(resolver, input, dim, given.items[i].size);
    }
    if (!is_set(dim) || input->data) {
      axes->items[i] = given.items[i];
    }
    if (dim && input->is_fixed) {
      dim->size = given.items[i].size;
    }
  }
  axes->rank = given.rank;
}

static void apply_setting(InputResolver *resolver, DimSetting setting) {
  OnnxDim *found = dim_in_option(resolver, setting.name);
  if (!found) {
    Text names = text_new(resolver->context);
    FOR_EACH (dim, resolver->model->dims) {
      text_format(&names, "%s`%s`", dim_at ? ", " : "", dim->spelling);
    }
    fail_with(resolver->context, STATUS_BAD_USAGE, "the model has no dim `%s`; it has %s",
              setting.name, names.length ? text_string(&names) : "none");
  }
  if (setting.value < !setting.is_fixed || setting.value > MAX_TENSOR_BYTES) {
    fail_with(resolver->context, STATUS_BAD_USAGE,
              "%s cannot be %" PRId64 ": it is from %d to 2^60", setting.name, setting.value,
              !setting.is_fixed);
  }
  *(setting.is_fixed ? &found->size : &found->bound) = setting.value;
}

// For a shell.
static const char *flag_text(Context *context, const char *name, const char *value) {
  const char *text = string_format(context, "%s=%s", onnx_escape(context, name), value);
  return strpbrk(text, " !#$&()*;<>?[]\\`{|}~\"") ? string_format(context, "'%s'", text) : text;
}

static int64_t guess_for(int axis) {
  return axis == 0 ? GUESSED_BATCH : GUESSED_LENGTH;
}

static void ask_for_value(InputResolver *resolver, const OnnxInput *input) {
  text_format(&resolver->needs, "\n  the value of the input %s, which decides a shape",
              onnx_quote(resolver->context, input->name));
  text_format(&resolver->flags, " --const %s",
              flag_text(resolver->context, input->name, "FILE.npy"));
}

static void ask_for_shape(InputResolver *resolver, const OnnxInput *input, const InputAxes *axes) {
  Context *context = resolver->context;
  text_format(&resolver->needs, "\n  the shape of the input %s, which is %s",
              onnx_quote(context, input->name),
              axes->rank < 0 ? "not stated" : axes_text(context, axes));
  Text example = text_new(context);
  const char *separator = strchr(axes_text(context, axes), 'x') ? "," : "x";
  for (int i = 0; i < axes->rank; i++) {
    InputAxis axis = axes->items[i];
    int64_t size = axis.size >= 0 ? axis.size : i == 0 ? 1 : GUESSED_LENGTH;
    text_append(&example, i ? separator : "");
    text_append(&example, axis.dim ? axis.dim->spelling : string_format(context, "%" PRId64, size));
  }
  const char *shape = axes->rank < 0 ? "1x3x224x224" : text_string(&example);
  text_format(&resolver->flags, " --shape %s", flag_text(context, input->name, shape));
}

static const char *size_of_dim(InputResolver *resolver, const OnnxInput *input, OnnxDim *dim,
                               int axis) {
  Context *context = resolver->context;
  if (!is_set(dim) && dim->seen >= 0) {
    return string_format(context, "%" PRId64, dim->seen);
  }
  if (!is_set(dim) && resolver->options->guesses_bounds) {
    dim->bound = guess_for(axis);
    dim->is_guessed = true;
  }
  if (!is_set(dim) && !map_get(&resolver->asked, dim)) {
    map_put(context, &resolver->asked, dim, dim);
    text_format(&resolver->needs, "\n  a bound for the dimension %s of the input %s", dim->spelling,
                onnx_quote(context, input->name));
    text_format(&resolver->flags, " --max-dim %s=%" PRId64, dim->spelling, guess_for(axis));
  }
  return dim->spelling;
}

static void settle_port(InputResolver *resolver, OnnxPort *port, InputAxes *axes) {
  Context *context = resolver->context;
  const OnnxInput *input = &port->input;
  if (input->decides_shape && !input->data) {
    ask_for_value(resolver, input);
    return;
  }
  bool is_open = axes->rank < 0;
  for (int i = 0; i < axes->rank; i++) {
    InputAxis *axis = &axes->items[i];
    if (axis->size < 0 && !axis->dim && resolver->options->guesses_bounds) {
      axis->dim = dim_named(resolver, string_format(context, "%s_axis%d", input->name, i));
    }
    is_open |= axis->size < 0 && !axis->dim;
    PUSH(context, port->sizes,
         axis->dim ? size_of_dim(resolver, input, axis->dim, i)
                   : string_format(context, "%" PRId64, axis->size));
  }
  if (is_open) {
    ask_for_shape(resolver, input, axes);
  }
}

// A tensor that the user supplied replaces the input's default.
static void take_value(OnnxModel *model, OnnxPort *port) {
  const OnnxInput *input = &port->input;
  OnnxTensor *tensor = NULL;
  if (input->data) {
    tensor = NEW(model->context, OnnxTensor);
    *tensor = (OnnxTensor){.element = input->element, .shape = *input->given, .data = input->data};
  }
  if (tensor && !port->value->constant) {
    PUSH(model->context, model->constants, port->value);
  }
  port->value->constant = tensor;
  port->value->is_initializer = port->value->is_learnt = false;
}

bool onnx_is_in_signature(const OnnxPort *port) {
  return !port->input.is_fixed && (port->input.given || !port->value->constant);
}

void onnx_settle_inputs(OnnxModel *model, const OnnxOptions *options) {
  Context *context = model->context;
  InputResolver resolver = {model, context, options, .needs = text_new(context),
                            .flags = text_new(context)};
  InputAxes *axes = NEW_ARRAY(context, InputAxes, model->ports.count);
  FOR_EACH (port, model->ports) {
    axes[port_at] = declared_axes(&resolver, port);
  }
  FOR_EACH (port, model->ports) {
    if (port->input.shape_option) {
      take_shape_option(&resolver, &port->input, &axes[port_at]);
    }
  }
  FOR_EACH (setting, options->dims) {
    apply_setting(&resolver, setting);
  }
  FOR_EACH (port, model->ports) {
    if (port->input.given) {
      take_given(&resolver, &port->input, &axes[port_at]);
      take_value(model, port);
    }
  }
  FOR_EACH (port, model->ports) {
    if (onnx_is_in_signature(port)) {
      settle_port(&resolver, port, &axes[port_at]);
    }
  }
  if (resolver.needs.length > 0) {
    fail_with(context, STATUS_BAD_USAGE,
              "to plan its memory, '%s' needs:%s\nAdd these options, with your own values (--dim "
              "fixes a dimension instead of bounding it):\n %s",
              model->path, text_string(&resolver.needs), text_string(&resolver.flags));
  }
}
