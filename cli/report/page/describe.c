// Lists a program's buffers, steps and source lines.
#include "cli/report/page/describe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/json_text.h"
#include "cli/report/memory.h"
#include "cli/report/occupancy.h"
#include "cli/report/page/packed.h"
#include "support/sizes.h"

// Those whose buffers take turns.
static const struct {
  Space space;
  const char *name;
} packed_spaces[] = {{SPACE_ARENA, "arena"}, {SPACE_THREAD, "thread"}, {SPACE_SPILL, "spill"}};

typedef struct Describer {
  Context *context;
  const Program *program;
  const Life *lives;
  json_t *places;
  json_t *buffers;
  Map place_positions;  // From a line and its caller's position,
  Map buffer_positions; // and from a buffer.
} Describer;

static int *append_at_position(Context *context, json_t *list, json_t *item) {
  int *position = NEW(context, int);
  *position = (int)json_array_size(list);
  json_array_append_new(list, item);
  return position;
}

static json_t *line_text(Context *context, const Location *location) {
  enum { LONGEST = 400 };
  int length = 0;
  const char *line = location_line(location, &length);
  int indent = (int)size_min((int64_t)strspn(line, " \t"), length);
  return json_text(string_format(context, "%.*s%s", (int)size_min(length - indent, LONGEST),
                                 line + indent, length - indent > LONGEST ? "..." : ""));
}

// -1 if there is no location.
static int place_position(Describer *describer, const Location *location) {
  Context *context = describer->context;
  location = location_for_user(location);
  if (!location) {
    return -1;
  }
  int caller = place_position(describer, location->caller);
  intptr_t key[] = {(intptr_t)location->source, location->line, caller};
  int *position = map_get_bytes(&describer->place_positions, key, sizeof key);
  if (!position) {
    json_t *place = json_pack("{so so si}", "place", json_text(location_text(context, location)),
                              "text", line_text(context, location), "caller", caller);
    position = append_at_position(context, describer->places, place);
    map_put_bytes(context, &describer->place_positions, key, sizeof key, position);
  }
  return *position;
}

static json_t *buffer_as_json(Describer *describer, const Buffer *buffer) {
  Life life = describer->lives[buffer->id];
  json_t *item = json_pack(
      "{so so ss sI sI si si si}", "name", json_text(buffer->name ? buffer->name : "value"), "type",
      json_text(type_text(describer->context, buffer->type)), "role", buffer_role(buffer), "bytes",
      (json_int_t)buffer->bytes, "offset", (json_int_t)buffer->offset, "first", life.first, "last",
      life.last, "place", place_position(describer, buffer_origin(describer->program, buffer)));
  const Global *global = buffer_weight(describer->program, buffer);
  if (global && global->file_name && strcmp(global->file_name, global->name) != 0) {
    json_object_set_new(item, "file_name", json_text(global->file_name));
  }
  if (buffer->is_offloaded) {
    json_object_set_new(item, "is_offloaded", json_true());
  }
  return item;
}

static int buffer_position(Describer *describer, const Buffer *buffer) {
  int *position = map_get(&describer->buffer_positions, buffer);
  if (!position) {
    position = append_at_position(describer->context, describer->buffers,
                                  buffer_as_json(describer, buffer));
    map_put(describer->context, &describer->buffer_positions, buffer, position);
  }
  return *position;
}

static json_t *buffer_positions(Describer *describer, Buffers buffers) {
  json_t *list = json_array();
  FOR_EACH (buffer, buffers) {
    json_array_append_new(list, json_integer(buffer_position(describer, buffer)));
  }
  return list;
}

static const char *step_text(Context *context, const Step *step) {
  switch (step->kind) {
  case STEP_KERNEL:
  case STEP_TOP_K:
  case STEP_ALL_REDUCE:
    return step_description(context, step);
  case STEP_LOOP:
    return string_format(context, "%sloop of up to %" PRId64 " rounds",
                         step->is_parallel ? "parallel " : "", step->node->attributes->dim->high);
  case STEP_BRANCH:
    return "branch";
  case STEP_BIND:
    return string_format(context, "read the size %s", step->node->attributes->symbol->name);
  case STEP_REQUIRE:
    return "check a size";
  case STEP_BEGIN_WRITES:
    return "begin to write the state";
  case STEP_COPY:
    return string_format(context, "%s %s", step->operands.items[0].is_written ? "fetch" : "store",
                         step->operands.items[1].buffer->name);
  case STEP_WAIT:
    return string_format(context, "wait for the copy of %s", step->operands.items[0].buffer->name);
  }
  return "";
}

// A loop or a branch has the number of the last step within it as "last".
static void append_steps(Describer *describer, json_t *list, Steps steps) {
  FOR_EACH (step, steps) {
    json_t *item =
        json_pack("{so si s[] s[]}", "what", json_text(step_text(describer->context, step)),
                  "place", place_position(describer, step->location), "reads", "writes");
    FOR_EACH (operand, step->operands) {
      json_array_append_new(json_object_get(item, operand.is_written ? "writes" : "reads"),
                            json_integer(buffer_position(describer, operand.buffer)));
    }
    json_array_append_new(list, item);
    append_steps(describer, list, step->bodies[0]);
    append_steps(describer, list, step->bodies[1]);
    if (step_launches(step)) {
      json_object_set_new(item, "site", json_integer(step->site));
    } else if (step->kind == STEP_LOOP || step->kind == STEP_BRANCH) {
      json_object_set_new(item, "last", json_integer((json_int_t)json_array_size(list)));
    }
  }
}

static json_t *occupancy_as_json(Occupancy occupancy) {
  json_t *live = json_array();
  for (int step = 1; step <= occupancy.step_count; step++) {
    json_array_append_new(live, json_integer(occupancy.live_bytes[step]));
  }
  return json_pack("{sI si so}", "extent", (json_int_t)occupancy.extent, "peak", occupancy.peak,
                   "live_bytes", live);
}

static json_t *routine_as_json(Describer *describer, const Routine *routine) {
  json_t *spaces = json_object();
  for (int i = 0; i < COUNT_OF(packed_spaces); i++) {
    Occupancy occupancy =
        occupancy_of(describer->program, describer->lives, routine, packed_spaces[i].space);
    if (occupancy.extent > 0) {
      json_object_set_new(spaces, packed_spaces[i].name, occupancy_as_json(occupancy));
    }
  }
  json_t *buffers = buffer_positions(describer, routine->buffers);
  json_t *steps = json_array();
  append_steps(describer, steps, routine->steps);
  return json_pack("{so sb so so so}", "name", json_text(routine->function->name), "is_entry",
                   routine->function->kind == FUNCTION_ENTRY, "spaces", spaces, "buffers", buffers,
                   "steps", steps);
}

static json_t *routines_as_json(Describer *describer) {
  const Program *program = describer->program;
  const Routine *arena = occupancy_of_fullest(program, describer->lives, SPACE_ARENA).routine;
  const Routine *thread = occupancy_of_fullest(program, describer->lives, SPACE_THREAD).routine;
  json_t *list = json_array();
  FOR_EACH (routine, program->routines) {
    if (routine->function->kind == FUNCTION_ENTRY || routine == arena || routine == thread) {
      json_array_append_new(list, routine_as_json(describer, routine));
    }
  }
  return list;
}

static json_t *holders_as_json(Describer *describer) {
  json_t *list = json_array();
  Holders holders = holders_by_line(describer->program);
  FOR_EACH (holder, holders) {
    json_array_append_new(list, json_pack("{si sI si si}", "place",
                                          place_position(describer, holder->origin), "bytes",
                                          (json_int_t)holder->bytes, "count", holder->buffer_count,
                                          "largest", buffer_position(describer, holder->largest)));
  }
  return list;
}

static json_t *code_as_json(const Program *program, const Listing *listing) {
  json_t *kernels = json_array();
  FOR_EACH (kernel, listing->kernels) {
    json_array_append_new(kernels, json_text(kernel));
  }
  json_t *sites = json_array();
  for (int site = 0; site < program->site_count; site++) {
    json_array_append_new(sites,
                          json_pack("{so si}", "launch", json_text(listing->sites[site].launch),
                                    "kernel", listing->sites[site].kernel));
  }
  json_t *code = json_pack("{so so}", "kernels", kernels, "sites", sites);
  char *text = json_dumps(code, JSON_COMPACT);
  json_decref(code);
  json_t *packed = text ? packed_text(program->module->context, text) : NULL;
  free(text);
  return packed;
}

void describe_program(json_t *data, const Program *program, const Listing *listing) {
  Describer describer = {.context = program->module->context,
                         .program = program,
                         .lives = plan_lives(program),
                         .places = json_array(),
                         .buffers = json_array()};
  json_object_set_new(data, "places", describer.places);
  json_object_set_new(data, "buffers", describer.buffers);
  json_decref(buffer_positions(&describer, program->constants));
  json_decref(buffer_positions(&describer, program->states));
  json_object_set_new(data, "routines", routines_as_json(&describer));
  json_object_set_new(data, "holders", holders_as_json(&describer));
  json_object_set_new(data, "code", code_as_json(program, listing));
  // The summary's moves name their lines, whose texts the page looks up among the places.
  FOR_EACH (move, program->moves) {
    FOR_EACH (location, move.locations) {
      place_position(&describer, location);
    }
  }
}
