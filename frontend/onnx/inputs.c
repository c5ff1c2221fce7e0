// Settles the sizes of a model's inputs. An axis takes the first of these that it has: a number in
// the file or in --shape, a dimension that an option sets, or the length of a tensor at hand. What
// is then still open goes into one message.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/model.h"
#include "io/literal.h"
#include "support/sizes.h"

// For a reader to edit: the first axis is likely a batch, and another a length or a side.
enum { GUESSED_BATCH = 8, GUESSED_LENGTH = 256 };

typedef struct Axis {
  int64_t size; // Or -1.
  OnnxDim *dim; // Or null.
} Axis;

typedef struct Axes {
  int rank; // Or -1.
  Axis items[MAX_RANK];
} Axes;

typedef struct Settler {
  OnnxModel *model;
  Context *context;
  const OnnxOptions *options;
  Map dims;  // By name.
  Map asked; // The dimensions that the message has.
  Text needs;
  Text flags;
} Settler;

static OnnxDim *dim_named(Settler *settler, const char *name) {
  Context *context = settler->context;
  OnnxDim *dim = map_get_string(&settler->dims, name);
  if (!dim) {
    dim = NEW(context, OnnxDim);
    *dim = (OnnxDim){.name = name, .size = -1, .bound = -1, .seen = -1};
    dim->spelling = onnx_identifier(context, &settler->model->spellings, name, "size");
    map_put_string(context, &settler->dims, name, dim);
    PUSH(context, settler->model->dims, dim);
  }
  return dim;
}

// In an option, a dimension answers to its name in the source as well. Null if there is none.
static OnnxDim *dim_in_option(const Settler *settler, const char *name) {
  OnnxDim *found = map_get_string(&settler->dims, name);
  FOR_EACH (dim, settler->model->dims) {
    found = !found && strcmp(dim->spelling, name) == 0 ? dim : found;
  }
  return found;
}

// Exporters write an open size as -1, "" or "?" too.
static Axes declared_axes(Settler *settler, const OnnxPort *port) {
  const TypeProto *type = port->proto->type;
  const ShapeProto *shape = type && type->tensor ? type->tensor->shape : NULL;
  Axes axes = {.rank = shape && shape->n_dim <= MAX_RANK ? (int)shape->n_dim : -1};
  for (int i = 0; i < axes.rank; i++) {
    const AxisProto *axis = shape->dim[i];
    axes.items[i].size = -1;
    if (axis->size_case == AXIS_PROTO__SIZE_DIM_VALUE) {
      axes.items[i].size = size_max(axis->dim_value, -1);
    } else if (axis->size_case == AXIS_PROTO__SIZE_DIM_PARAM && *axis->dim_param &&
               strcmp(axis->dim_param, "?") != 0) {
      axes.items[i].dim = dim_named(settler, axis->dim_param);
    }
  }
  return axes;
}

static const char *axes_text(Context *context, const Axes *axes) {
  Text text = text_new(context);
  for (int i = 0; i < axes->rank; i++) {
    Axis axis = axes->items[i];
    text_append(&text, i ? ", " : "");
    text_append(&text, axis.size >= 0 ? string_format(context, "%" PRId64, axis.size)
                       : axis.dim     ? axis.dim->spelling
                                      : "?");
  }
  return string_format(context, "[%s]", text_string(&text));
}

// Commas may stand for the `x`s, and must where a name has an `x` in it.
static Axes parse_shape(Settler *settler, const OnnxInput *input) {
  const char *at = input->shape_option;
  const char *separator = strchr(at, ',') ? "," : "x";
  Axes axes = {0};
  while (*at) {
    int length = (int)strcspn(at, separator);
    const char *word = string_format(settler->context, "%.*s", length, at);
    uint64_t size = 0;
    bool is_name = isalpha((unsigned char)*word) || *word == '_';
    if (axes.rank == MAX_RANK ||
        (!is_name && (!snug_parse_unsigned(word, &size) || size > MAX_TENSOR_BYTES))) {
      fail_with(settler->context, STATUS_BAD_USAGE,
                "--shape needs up to %d sizes or names, as in %s=Bx3x224x224, not '%s'", MAX_RANK,
                input->name, input->shape_option);
    }
    const OnnxDim *known = dim_in_option(settler, word);
    axes.items[axes.rank++] = is_name ? (Axis){-1, dim_named(settler, known ? known->name : word)}
                                      : (Axis){(int64_t)size, NULL};
    at += length + (at[length] != '\0');
  }
  return axes;
}

static bool agree(const Axes *declared, const Axes *other) {
  for (int i = 0; i < declared->rank && i < other->rank; i++) {
    int64_t size = declared->items[i].size;
    if (size >= 0 && other->items[i].size >= 0 && other->items[i].size != size) {
      return false;
    }
  }
  return declared->rank < 0 || declared->rank == other->rank;
}

// Lays a shape over the declared one, whose dimensions learn their sizes from it.
static void meet(Settler *settler, const OnnxInput *input, const Axes *declared, const Axes *other,
                 bool is_option) {
  Context *context = settler->context;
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

static void take_shape_option(Settler *settler, const OnnxInput *input, Axes *axes) {
  Axes option = parse_shape(settler, input);
  meet(settler, input, axes, &option, true);
  *axes = option;
}

static void check_size(Settler *settler, const OnnxInput *input, const OnnxDim *dim, int64_t size) {
  if (dim->size >= 0 ? size != dim->size : dim->bound >= 0 && size > dim->bound) {
    fail_with(settler->context, STATUS_BAD_INPUT,
              "the input %s is given as %s, which makes %s %" PRId64 ", but that is %s %" PRId64,
              onnx_quote(settler->context, input->name), snug_shape_text(input->given).text,
              dim->spelling, size, dim->size >= 0 ? "fixed to" : "at most",
              dim->size >= 0 ? dim->size : dim->bound);
  }
}

static void take_given(Settler *settler, const OnnxInput *input, Axes *axes) {
  Axes given = {.rank = input->given->rank};
  for (int i = 0; i < given.rank; i++) {
    given.items[i].size = input->given->axes[i];
  }
  meet(settler, input, axes, &given, false);
  for (int i = 0; i < given.rank; i++) {
    OnnxDim *dim = axes->items[i].dim;
    if (dim) {
      check_size(settler, input, dim, given.items[i].size);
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

static void apply_setting(Settler *settler, DimSetting setting) {
  OnnxDim *found = dim_in_option(settler, setting.name);
  if (!found) {
    Text names = text_new(settler->context);
    FOR_EACH (dim, settler->model->dims) {
      text_format(&names, "%s`%s`", dim_at ? ", " : "", dim->spelling);
    }
    fail_with(settler->context, STATUS_BAD_USAGE, "the model has no dim `%s`; it has %s",
              setting.name, names.length ? text_string(&names) : "none");
  }
  if (setting.value < !setting.is_fixed || setting.value > MAX_TENSOR_BYTES) {
    fail_with(settler->context, STATUS_BAD_USAGE, "%s cannot be %" PRId64 ": it is from %d to 2^60",
              setting.name, setting.value, !setting.is_fixed);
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

static void ask_for_value(Settler *settler, const OnnxInput *input) {
  text_format(&settler->needs, "\n  the value of the input %s, which decides a shape",
              onnx_quote(settler->context, input->name));
  text_format(&settler->flags, " --const %s", flag_text(settler->context, input->name, "FILE.npy"));
}

static void ask_for_shape(Settler *settler, const OnnxInput *input, const Axes *axes) {
  Context *context = settler->context;
  text_format(&settler->needs, "\n  the shape of the input %s, which is %s",
              onnx_quote(context, input->name),
              axes->rank < 0 ? "not stated" : axes_text(context, axes));
  Text example = text_new(context);
  const char *separator = strchr(axes_text(context, axes), 'x') ? "," : "x";
  for (int i = 0; i < axes->rank; i++) {
    Axis axis = axes->items[i];
    int64_t size = axis.size >= 0 ? axis.size : i == 0 ? 1 : GUESSED_LENGTH;
    text_append(&example, i ? separator : "");
    text_append(&example, axis.dim ? axis.dim->spelling : string_format(context, "%" PRId64, size));
  }
  const char *shape = axes->rank < 0 ? "1x3x224x224" : text_string(&example);
  text_format(&settler->flags, " --shape %s", flag_text(context, input->name, shape));
}

static const char *size_of_dim(Settler *settler, const OnnxInput *input, OnnxDim *dim, int axis) {
  Context *context = settler->context;
  if (!is_set(dim) && dim->seen >= 0) {
    return string_format(context, "%" PRId64, dim->seen);
  }
  if (!is_set(dim) && settler->options->guesses_bounds) {
    dim->bound = guess_for(axis);
    dim->is_guessed = true;
  }
  if (!is_set(dim) && !map_get(&settler->asked, dim)) {
    map_put(context, &settler->asked, dim, dim);
    text_format(&settler->needs, "\n  a bound for the dimension %s of the input %s", dim->spelling,
                onnx_quote(context, input->name));
    text_format(&settler->flags, " --max-dim %s=%" PRId64, dim->spelling, guess_for(axis));
  }
  return dim->spelling;
}

static void settle_port(Settler *settler, OnnxPort *port, Axes *axes) {
  Context *context = settler->context;
  const OnnxInput *input = &port->input;
  if (input->decides_shape && !input->data) {
    ask_for_value(settler, input);
    return;
  }
  bool is_open = axes->rank < 0;
  for (int i = 0; i < axes->rank; i++) {
    Axis *axis = &axes->items[i];
    if (axis->size < 0 && !axis->dim && settler->options->guesses_bounds) {
      axis->dim = dim_named(settler, string_format(context, "%s_axis%d", input->name, i));
    }
    is_open |= axis->size < 0 && !axis->dim;
    PUSH(context, port->sizes,
         axis->dim ? size_of_dim(settler, input, axis->dim, i)
                   : string_format(context, "%" PRId64, axis->size));
  }
  if (is_open) {
    ask_for_shape(settler, input, axes);
  }
}

// What is at hand replaces an input's default.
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
  Settler settler = {model, context, options, .needs = text_new(context),
                     .flags = text_new(context)};
  Axes *axes = NEW_ARRAY(context, Axes, model->ports.count);
  FOR_EACH (port, model->ports) {
    axes[port_at] = declared_axes(&settler, port);
  }
  FOR_EACH (port, model->ports) {
    if (port->input.shape_option) {
      take_shape_option(&settler, &port->input, &axes[port_at]);
    }
  }
  FOR_EACH (setting, options->dims) {
    apply_setting(&settler, setting);
  }
  FOR_EACH (port, model->ports) {
    if (port->input.given) {
      take_given(&settler, &port->input, &axes[port_at]);
      take_value(model, port);
    }
  }
  FOR_EACH (port, model->ports) {
    if (onnx_is_in_signature(port)) {
      settle_port(&settler, port, &axes[port_at]);
    }
  }
  if (settler.needs.length > 0) {
    fail_with(context, STATUS_BAD_USAGE,
              "to plan its memory, '%s' needs:%s\nAdd these options, with your own values (--dim "
              "fixes a dimension instead of bounding it):\n %s",
              model->path, text_string(&settler.needs), text_string(&settler.flags));
  }
}
