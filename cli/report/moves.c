// Prints what the passes did to save memory, and the plans that the search went through.
#include "cli/report/moves.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/json_text.h"
#include "support/sizes.h"

typedef Vector(const Location *) Lines;

const char *string_of_seconds(Context *context, double seconds) {
  static const char *const units[] = {"s", "ms", "us", "ns"};
  int unit = 0;
  for (; seconds != 0 && fabs(seconds) < 1 && unit < COUNT_OF(units) - 1; unit++) {
    seconds *= 1000;
  }
  int decimals = seconds == 0 ? 0 : (fabs(seconds) < 100) + (fabs(seconds) < 10);
  return string_format(context, "%.*f %s", decimals, seconds, units[unit]);
}

static const char *kind_name(MoveKind kind) {
  switch (kind) {
  case MOVE_STREAM:
    return "stream";
  case MOVE_RECOMPUTE:
    return "recompute";
  case MOVE_OFFLOAD:
    return "offload";
  }
  return "";
}

static int compare_moves(const void *left, const void *right) {
  const Move *a = *(const Move *const *)left;
  const Move *b = *(const Move *const *)right;
  return a->saved_bytes != b->saved_bytes ? (a->saved_bytes < b->saved_bytes ? 1 : -1)
                                          : (a > b) - (a < b);
}

static const Move **moves_by_size(const Program *program) {
  const Move **moves = NEW_ARRAY(program->module->context, const Move *, program->moves.count);
  for (int i = 0; i < program->moves.count; i++) {
    moves[i] = &program->moves.items[i];
  }
  qsort(moves, (size_t)program->moves.count, sizeof(const Move *), compare_moves);
  return moves;
}

static int compare_lines(const void *left, const void *right) {
  const Location *a = *(const Location *const *)left;
  const Location *b = *(const Location *const *)right;
  return a->source == b->source ? a->line - b->line : strcmp(a->source->path, b->source->path);
}

// The user's own lines, in order and each once.
static Lines lines_of(Context *context, const Move *move) {
  Lines all = {0};
  FOR_EACH (location, move->locations) {
    if (location) {
      PUSH(context, all, location_for_user(location));
    }
  }
  if (all.count > 0) {
    qsort(all.items, (size_t)all.count, sizeof(const Location *), compare_lines);
  }
  Lines lines = {0};
  FOR_EACH (line, all) {
    if (lines.count == 0 || compare_lines(&LAST(lines), &line) != 0) {
      PUSH(context, lines, line);
    }
  }
  return lines;
}

// Such as "model.snug:3-5, 9".
static const char *lines_text(Context *context, Lines lines) {
  Text text = text_new(context);
  for (int first = 0, last = 0; first < lines.count; first = ++last) {
    const Location *line = lines.items[first];
    while (last + 1 < lines.count && lines.items[last + 1]->source == line->source &&
           lines.items[last + 1]->line == lines.items[last]->line + 1) {
      last++;
    }
    text_append(&text, first > 0 ? ", " : "");
    if (first > 0 && lines.items[first - 1]->source == line->source) {
      text_format(&text, "%d", line->line);
    } else {
      text_append(&text, location_text(context, line));
    }
    if (last > first) {
      text_format(&text, "-%d", lines.items[last]->line);
    }
  }
  return text_string(&text);
}

static void print_move_row(Context *context, int64_t bytes, double seconds, const char *text) {
  printf("%12s%11s  %s\n", string_of_bytes(context, bytes), string_of_seconds(context, seconds),
         text);
}

void print_moves(const Program *program, int most) {
  Context *context = program->module->context;
  const Move **moves = moves_by_size(program);
  if (program->moves.count > 0) {
    printf("\nMoves, with estimates of the memory that each saves and the time that it adds\n");
  }
  Move rest = {0};
  for (int i = 0; i < program->moves.count; i++) {
    const Move *move = moves[i];
    if (i >= most) {
      rest.saved_bytes = size_add(rest.saved_bytes, move->saved_bytes);
      rest.seconds += move->seconds;
      continue;
    }
    print_move_row(context, move->saved_bytes, move->seconds,
                   string_format(context, "%s %s", kind_name(move->kind), move->what));
    Lines lines = lines_of(context, move);
    if (lines.count > 0) {
      printf("%25s%s%s%s\n", "", lines_text(context, lines), move->function ? " in " : "",
             move->function ? move->function : "");
    }
  }
  if (program->moves.count > most) {
    print_move_row(context, rest.saved_bytes, rest.seconds,
                   string_format(context, "in %d more", program->moves.count - most));
  }
}

json_t *moves_as_json(const Program *program) {
  Context *context = program->module->context;
  const Move **moves = moves_by_size(program);
  json_t *list = json_array();
  for (int i = 0; i < program->moves.count; i++) {
    const Move *move = moves[i];
    json_t *places = json_array();
    Lines lines = lines_of(context, move);
    FOR_EACH (line, lines) {
      json_array_append_new(places, json_text(location_text(context, line)));
    }
    json_t *item = json_object();
    json_object_set_new(item, "kind", json_string(kind_name(move->kind)));
    json_object_set_new(item, "entry", move->function ? json_text(move->function) : json_null());
    json_object_set_new(item, "what", json_text(move->what));
    json_object_set_new(item, "places", places);
    json_object_set_new(item, "saved_bytes", json_integer(move->saved_bytes));
    json_object_set_new(item, "added_seconds", json_real(move->seconds));
    json_array_append_new(list, item);
  }
  return list;
}

void print_sweep(Context *context, Stops stops) {
  printf("%12s%16s%17s%10s   %s\n", "total", "bytes", "estimated time", "ratio", "after");
  FOR_EACH (stop, stops) {
    double first = stops.items[0].seconds;
    printf("%12s%16" PRId64 "%17s%10.2f%s%s\n", string_of_bytes(context, stop.total_bytes),
           stop.total_bytes, string_of_seconds(context, stop.seconds),
           first > 0 ? stop.seconds / first : 1, stop.move ? "   " : "",
           stop.move ? stop.move : "");
  }
}

json_t *sweep_as_json(Stops stops) {
  json_t *list = json_array();
  FOR_EACH (stop, stops) {
    json_array_append_new(list,
                          json_pack("{sI sf ss?}", "total_bytes", (json_int_t)stop.total_bytes,
                                    "estimated_seconds", stop.seconds, "after", stop.move));
  }
  return list;
}
