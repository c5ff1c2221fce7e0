// Prints what the passes did to save memory, and the plans that the search went through.
#include "cli/report/moves.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
  SORT(all, compare_lines);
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

void write_moves(SnugJson *json, const Program *program) {
  Context *context = program->module->context;
  const Move **moves = moves_by_size(program);
  snug_json_open(json, "moves", "[\n");
  for (int i = 0; i < program->moves.count; i++) {
    const Move *move = moves[i];
    snug_json_open(json, NULL, "{\n");
    snug_json_string(json, "kind", kind_name(move->kind));
    snug_json_string(json, "entry", move->function);
    snug_json_string(json, "what", move->what);
    snug_json_open(json, "places", "[\n");
    Lines lines = lines_of(context, move);
    FOR_EACH (line, lines) {
      snug_json_string(json, NULL, location_text(context, line));
    }
    snug_json_close(json, "]");
    snug_json_integer(json, "saved_bytes", move->saved_bytes);
    snug_json_real(json, "added_seconds", move->seconds);
    snug_json_close(json, "}");
  }
  snug_json_close(json, "]");
}

void print_sweep(Context *context, FitSteps stops) {
  printf("%12s%16s%17s%10s   %s\n", "total", "bytes", "estimated time", "ratio", "after");
  FOR_EACH (stop, stops) {
    double first = stops.items[0].seconds;
    printf("%12s%16" PRId64 "%17s%10.2f%s%s\n", string_of_bytes(context, stop.total_bytes),
           stop.total_bytes, string_of_seconds(context, stop.seconds),
           first > 0 ? stop.seconds / first : 1, stop.move ? "   " : "",
           stop.move ? stop.move : "");
  }
}

void write_sweep(SnugJson *json, const char *key, FitSteps stops) {
  snug_json_open(json, key, "[\n");
  FOR_EACH (stop, stops) {
    snug_json_open(json, NULL, "{\n");
    snug_json_integer(json, "total_bytes", stop.total_bytes);
    snug_json_real(json, "estimated_seconds", stop.seconds);
    snug_json_string(json, "after", stop.move);
    snug_json_close(json, "}");
  }
  snug_json_close(json, "]");
}
