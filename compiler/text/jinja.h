// Has Python's jinja2 render a model's chat template.
#ifndef COMPILER_TEXT_JINJA_H
#define COMPILER_TEXT_JINJA_H

#include "compiler/text/builder.h"
#include "runner/text/chat.h"

typedef struct ChatSample {
  Vector(SnugMessage) messages;
  bool marks_dates;  // Dates stand as formats between SNUG_CHAT_DATE. Otherwise they are the day's.
  const char *text;  // Set by rendering, or else
  const char *error; // this is.
} ChatSample;

typedef Vector(ChatSample *) ChatSamples;

// The day on which the samples are rendered.
extern const struct tm jinja_day;

// Null if the model has none.
const char *jinja_find_template(TextBuilder *builder);

// The result is kept in the cache.
void jinja_render(TextBuilder *builder, const char *template, ChatSamples samples);

#endif
