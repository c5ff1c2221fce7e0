// Pairs inputs with the outputs that are their values in the next call: those that --state names,
// and a decoder's cache.
#include <string.h>

#include "frontend/onnx/model.h"

// Optimum's and the GenAI builder's names, and then those of ONNX Runtime's converters.
static const Definition usual_names[] = {{"past_key_values*", "present*"}, {"past*", "present*"}};

// If the name matches the pattern, gives `other` with what its stars stand for. Otherwise null.
static const char *renamed(Context *context, const char *name, const char *pattern,
                           const char *other) {
  int fixed = (int)strcspn(pattern, "*");
  if (strncmp(name, pattern, (size_t)fixed) != 0 || !pattern[fixed]) {
    return strcmp(name, pattern) == 0 ? other : NULL;
  }
  int before = (int)strcspn(other, "*");
  for (const char *end = name + strlen(name); end >= name + fixed; end--) {
    const char *rest = renamed(context, end, pattern + fixed + 1, other + before + 1);
    if (rest) {
      return string_format(context, "%.*s%.*s%s", before, other, (int)(end - name) - fixed,
                           name + fixed, rest);
    }
  }
  return NULL;
}

static const char *output_name(const OnnxModel *model, int position) {
  return model->proto->graph->output[position]->name;
}

static int output_named(const OnnxModel *model, const char *name) {
  for (int i = 0; name && i < model->graph.outputs.count; i++) {
    if (strcmp(output_name(model, i), name) == 0) {
      return i;
    }
  }
  return -1;
}

static bool is_free(const OnnxPort *port) {
  return !port->next && !port->input.is_fixed && !port->input.has_default;
}

static void pair(OnnxModel *model, OnnxPort *port, int output) {
  port->next = model->graph.outputs.items[output];
  port->next_proto = model->proto->graph->output[output];
}

static int count_stars(const char *pattern) {
  int count = 0;
  for (; *pattern; pattern++) {
    count += *pattern == '*';
  }
  return count;
}

static void pair_port(OnnxModel *model, OnnxPort *port, const char *name) {
  Context *context = model->context;
  const char *input = onnx_quote(context, port->input.name);
  int output = output_named(model, name);
  if (output < 0) {
    fail_with(context, STATUS_BAD_USAGE, "--state pairs the input %s with %s, which is no output",
              input, onnx_quote(context, name));
  }
  const char *obstacle = port->next                  ? "it is paired twice"
                         : port->input.has_default   ? "it is an initializer too"
                         : port->input.decides_shape ? "its value decides a shape"
                         : port->input.given         ? "it is given a value; --load sets state"
                                                     : NULL;
  if (obstacle) {
    fail_with(context, STATUS_BAD_USAGE, "the input %s cannot be state: %s", input, obstacle);
  }
  pair(model, port, output);
}

static bool pair_matches(OnnxModel *model, const char *inputs, const char *outputs) {
  bool has_match = false;
  FOR_EACH (port, model->ports) {
    const char *name = renamed(model->context, port->input.name, inputs, outputs);
    if (name) {
      pair_port(model, port, name);
      has_match = true;
    }
  }
  return has_match;
}

static const char *inputs_text(const OnnxModel *model) {
  enum { MOST_LISTED = 8 };
  Text names = text_new(model->context);
  for (int i = 0; i < model->ports.count && i <= MOST_LISTED; i++) {
    const char *name = onnx_quote(model->context, model->ports.items[i]->input.name);
    text_format(&names, "%s%s", i ? ", " : "", i < MOST_LISTED ? name : "...");
  }
  return model->ports.count ? text_string(&names) : "none";
}

// The two sides may stand in either order.
static void pair_setting(OnnxModel *model, Definition setting) {
  enum { MOST_STARS = 3 };
  int stars = count_stars(setting.name);
  if (stars != count_stars(setting.value) || stars > MOST_STARS) {
    fail_with(model->context, STATUS_BAD_USAGE,
              "--state %s=%s needs as many stars on each side, up to %d", setting.name,
              setting.value, MOST_STARS);
  }
  if (!pair_matches(model, setting.name, setting.value) &&
      !pair_matches(model, setting.value, setting.name)) {
    fail_with(model->context, STATUS_BAD_USAGE, "--state %s=%s names no input; the model has %s",
              setting.name, setting.value, inputs_text(model));
  }
}

static bool is_kept(const OnnxModel *model, const OnnxValue *output) {
  FOR_EACH (port, model->ports) {
    if (port->next == output) {
      return true;
    }
  }
  return false;
}

// Whatever their names, a cache is the first free output of a node that reads it. Keys precede
// values among both the inputs and the outputs of the attention operators.
static void pair_by_reader(OnnxModel *model, OnnxPort *port) {
  for (int i = 1; !port->next && i < model->graph.outputs.count; i++) {
    const OnnxValue *output = model->graph.outputs.items[i];
    const OnnxValue *source = output;
    while (source->node && onnx_is_operator(source->node, "Identity")) {
      source = source->node->inputs.items[0];
    }
    for (int at = 0; source->node && at < source->node->inputs.count; at++) {
      if (source->node->inputs.items[at] == port->value && !is_kept(model, output)) {
        pair(model, port, i);
      }
    }
  }
}

static OnnxPort *tokens_port(const OnnxModel *model) {
  FOR_EACH (port, model->ports) {
    if (strcmp(port->input.name, "input_ids") == 0) {
      return port;
    }
  }
  OnnxPort *first = model->ports.count ? model->ports.items[0] : NULL;
  return first && is_free(first) && snug_element_is_integer(first->input.element) ? first : NULL;
}

// Returns whether the model has any state.
static bool pair_cache(OnnxModel *model) {
  bool has_state = false;
  FOR_EACH (port, model->ports) {
    for (int i = 0; is_free(port) && i < COUNT_OF(usual_names); i++) {
      int output = output_named(model, renamed(model->context, port->input.name,
                                               usual_names[i].name, usual_names[i].value));
      if (output >= 0) {
        pair(model, port, output);
      }
    }
    if (is_free(port) && snug_element_is_float(port->input.element)) {
      pair_by_reader(model, port);
    }
    has_state |= port->next != NULL;
  }
  return has_state;
}

static void find_decoder(OnnxModel *model, const OnnxOptions *options) {
  OnnxPort *tokens = tokens_port(model);
  if (tokens && pair_cache(model)) {
    model->decoder.tokens = tokens;
    int logits = output_named(model, "logits");
    model->decoder.logits = model->graph.outputs.items[logits < 0 ? 0 : logits];
  } else if (options->text == ONNX_TEXT_NEEDED) {
    fail_with(model->context, STATUS_BAD_INPUT, "'%s' cannot generate text: %s. Its inputs are %s",
              model->path,
              tokens ? "it has no cache; export it with past_key_values, or name it with --state"
                     : "it takes no input_ids",
              inputs_text(model));
  }
}

void onnx_find_pairs(OnnxModel *model, const OnnxOptions *options) {
  FOR_EACH (setting, options->states) {
    pair_setting(model, setting);
  }
  if (options->text != ONNX_TEXT_UNASKED) {
    find_decoder(model, options);
  }
}
