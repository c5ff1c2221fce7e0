// Formats the compiler's errors: the place, the cause, the source line and a caret under it. Its
// notes go to the listener.
#include <stdarg.h>

#include "support/context.h"
#include "support/text.h"

// How much of a very long line is shown on either side of the caret.
enum { EXCERPT_BYTES = 100 };

static bool continues_character(char byte) {
  return ((unsigned char)byte & 0xC0) == 0x80;
}

// Columns are counted in characters for the reader, though they are kept in bytes.
static void append_place(Text *text, const Location *location) {
  int length = 0;
  const char *line = location_line(location, &length);
  int column = 1;
  for (int i = 0; i < location->column - 1 && i < length; i++) {
    column += !continues_character(line[i]);
  }
  text_format(text, "%s:%d:%d: ", location->source->path, location->line, column);
}

static void append_excerpt(Text *text, const Location *location) {
  int length = 0;
  const char *line = location_line(location, &length);
  int caret = location->column - 1 < length ? location->column - 1 : length;
  int first = caret > EXCERPT_BYTES ? caret - EXCERPT_BYTES : 0;
  int last = length - caret > EXCERPT_BYTES ? caret + EXCERPT_BYTES : length;
  while (first > 0 && continues_character(line[first])) {
    first--;
  }
  while (last < length && continues_character(line[last])) {
    last++;
  }
  text_format(text, "%5d | %.*s\n      | ", location->line, last - first, line + first);
  for (int i = first; i < caret; i++) {
    if (!continues_character(line[i])) {
      text_append(text, line[i] == '\t' ? "\t" : " ");
    }
  }
  text_append(text, "^\n");
}

static void append_note(Text *text, const Location *location, const char *note) {
  append_place(text, location);
  text_format(text, "note: %s\n", note);
  append_excerpt(text, location);
}

void context_note(Context *context, const char *format, ...) {
  Text text = text_new(context);
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  if (context->listener.note && text.length > 0) {
    context->listener.note(context->listener.data, text_string(&text));
  }
}

void context_progress(Context *context, const char *words) {
  if (context->listener.progress) {
    context->listener.progress(context->listener.data, words);
  }
}

static _Noreturn void throw_message(Context *context, Status status, Text *text) {
  context->status = status;
  context->message = text_string(text);
  context_rethrow(context);
}

void fail_at(Context *context, const Location *location, const char *format, ...) {
  enum { MOST_CALLERS = 3 };
  Text text = text_new(context);
  const Location *own = location_for_user(location);
  if (own) {
    append_place(&text, own);
  }
  text_append(&text, "error: ");
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  text_append(&text, "\n");
  if (own) {
    append_excerpt(&text, own);
    if (own != location) {
      append_note(&text, location, "found here, in the standard library");
    }
    const Location *caller = location_for_user(own->caller);
    for (int i = 0; caller && i < MOST_CALLERS; i++) {
      append_note(&text, caller, "called from here");
      caller = location_for_user(caller->caller);
    }
  }
  throw_message(context, STATUS_BAD_INPUT, &text);
}

void fail_with(Context *context, Status status, const char *format, ...) {
  Text text = text_new(context);
  text_append(&text, "error: ");
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  text_append(&text, "\n");
  throw_message(context, status, &text);
}

void fail_internal(Context *context, const char *format, ...) {
  Text text = text_new(context);
  text_append(&text, "internal error: ");
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  text_append(&text, "\nThis is a fault in Snug, not in your model. Please report it.\n");
  if (context->location) {
    append_note(&text, location_for_user(context->location), "while compiling this");
  }
  throw_message(context, STATUS_BAD_INPUT, &text);
}
