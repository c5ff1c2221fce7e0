// Sorts a plan's buffers by size, and adds them up by source line.
#include "compiler/memory.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/sizes.h"

static int compare_buffers(const void *left, const void *right) {
  const Buffer *a = *(Buffer *const *)left;
  const Buffer *b = *(Buffer *const *)right;
  return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : a->id - b->id;
}

static Buffers joined_by_size(Context *context, Buffers first, Buffers second) {
  Buffers all = {0};
  FOR_EACH (buffer, first) {
    PUSH(context, all, buffer);
  }
  FOR_EACH (buffer, second) {
    PUSH(context, all, buffer);
  }
  SORT(all, compare_buffers);
  return all;
}

Buffers persistent_buffers(const Program *program) {
  Context *context = program->module->context;
  Buffers all = joined_by_size(context, program->constants, program->states);
  Buffers resident = {0};
  FOR_EACH (buffer, all) {
    if (!buffer->is_offloaded) {
      PUSH(context, resident, buffer);
    }
  }
  return resident;
}

Buffers working_buffers(const Program *program) {
  Context *context = program->module->context;
  Buffers peak = joined_by_size(context, program->arena_peak, program->thread_peak);
  return joined_by_size(context, peak, program->largest_ports);
}

int64_t buffer_share(const Program *program, const Buffer *buffer) {
  return size_multiply(buffer->bytes,
                       buffer->space == SPACE_THREAD ? program->target.max_threads : 1);
}

const char *buffer_role(const Buffer *buffer) {
  switch (buffer->space) {
  case SPACE_CONSTANT:
    return buffer->global ? "weight" : "literal";
  case SPACE_STATE:
    return "state";
  case SPACE_INPUT:
  case SPACE_SEED:
    return "input";
  case SPACE_OUTPUT:
    return "output";
  case SPACE_ARENA:
    return "arena";
  case SPACE_THREAD:
    return "thread";
  case SPACE_SHARED:
    return "shared";
  case SPACE_SPILL:
    return "spill";
  }
  return "";
}

const char *buffer_label(Context *context, const Buffer *buffer) {
  enum { LONGEST_AXIS = 16 };
  Text text = text_new(context);
  text_format(&text, "%s: %s[", buffer->name ? buffer->name : "value",
              snug_element_name(buffer->type.element));
  for (int axis = 0; axis < buffer->type.shape.rank; axis++) {
    const Dim *dim = buffer->type.shape.dims[axis];
    const char *spelling = dim_text(dim);
    if (!dim_is_constant(dim) && strlen(spelling) > LONGEST_AXIS) {
      spelling = string_format(context, "<=%" PRId64, dim->high);
    }
    text_format(&text, "%s%s", axis > 0 ? ", " : "", spelling);
  }
  text_append(&text, "]");
  return text_string(&text);
}

const Global *buffer_weight(const Program *program, const Buffer *buffer) {
  const Global *global = buffer->global;
  if (!global || global->file_name || global->is_state || !global->initializer) {
    return global;
  }
  int64_t most = 0;
  Globals reads = function_reads(program->module->context, global->initializer);
  FOR_EACH (read, reads) {
    int64_t bytes = type_bytes(program->module->dims, read->type);
    if (bytes > most) {
      most = bytes;
      global = read;
    }
  }
  return global;
}

const Location *buffer_origin(const Program *program, const Buffer *buffer) {
  const Global *weight = buffer_weight(program, buffer);
  return weight == buffer->global ? buffer->location : weight->location;
}

static int compare_holders(const void *left, const void *right) {
  const LineUsage *a = *(LineUsage *const *)left;
  const LineUsage *b = *(LineUsage *const *)right;
  return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                              : strcmp(a->place, b->place);
}

LineUsages usage_by_line(const Program *program) {
  Context *context = program->module->context;
  Buffers buffers = joined_by_size(context, persistent_buffers(program), working_buffers(program));
  LineUsages holders = {0};
  Map by_place = {0};
  FOR_EACH (buffer, buffers) {
    const Location *origin = location_for_user(buffer_origin(program, buffer));
    const char *place = location_text(context, origin);
    LineUsage *holder = map_get_string(&by_place, place);
    if (!holder) {
      holder = NEW(context, LineUsage);
      *holder = (LineUsage){.origin = origin, .place = place, .largest = buffer};
      map_put_string(context, &by_place, place, holder);
      PUSH(context, holders, holder);
    }
    holder->buffer_count++;
    holder->bytes = size_add(holder->bytes, buffer_share(program, buffer));
  }
  SORT(holders, compare_holders);
  return holders;
}

static void append_holder(Text *text, const LineUsage *holder) {
  enum { LONGEST_EXCERPT = 120 };
  Context *context = text->context;
  const Buffer *buffer = holder->largest;
  text_format(text, "\n%12s  %s: %s %s", string_of_bytes(context, holder->bytes), holder->place,
              buffer_role(buffer), buffer_label(context, buffer));
  if (holder->buffer_count > 1) {
    text_format(text, ", and %d more", holder->buffer_count - 1);
  }
  if (holder->origin) {
    int length = 0;
    const char *line = location_line(holder->origin, &length);
    int indent = (int)size_min((int64_t)strspn(line, " \t"), length);
    text_format(text, "\n%14s| %.*s", "", (int)size_min(length - indent, LONGEST_EXCERPT),
                line + indent);
  }
}

const char *slowdown_text(const PipelineResult *result, const char *subject) {
  Context *context = result->module->context;
  int64_t quick = result->quick_budget_bytes;
  return result->slowdown <= MOST_QUICK_SLOWDOWN
             ? NULL
             : string_format(context,
                             "%s makes a call an estimated %.1f times as slow as no budget.\n"
                             "The nearest budget within twice the time is %" PRId64 " bytes (%s).",
                             subject, ceil(10 * result->slowdown) / 10, quick,
                             string_of_bytes(context, quick));
}

void fail_over_budget(const PipelineResult *result, int64_t budget_bytes) {
  enum { MOST_LINES = 6 };
  const Program *program = result->program;
  Context *context = program->module->context;
  int64_t smallest = program->plan.total_bytes;
  Text text = text_new(context);
  text_format(&text,
              "the model does not fit in the memory budget of %s\n"
              "The smallest budget that can be met is %" PRId64 " bytes (%s). These lines hold it:",
              string_of_bytes(context, budget_bytes), smallest, string_of_bytes(context, smallest));
  LineUsages holders = usage_by_line(program);
  for (int i = 0; i < holders.count && i < MOST_LINES; i++) {
    append_holder(&text, holders.items[i]);
  }
  if (program->plan.text_bytes > 0) {
    text_format(&text, "\n%12s  the tokenizer, and the buffers for text",
                string_of_bytes(context, program->plan.text_bytes));
  }
  const char *slowdown = slowdown_text(result, "That budget");
  if (slowdown) {
    text_format(&text, "\n%s", slowdown);
  }
  fail_with(context, STATUS_DOES_NOT_FIT, "%s", text_string(&text));
}
