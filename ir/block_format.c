// Names, checks and spells the fields of a block format.
#include "ir/block_format.h"

#include <stddef.h>
#include <string.h>

#include "support/text.h"

typedef struct Field {
  const char *name;
  size_t offset;
} Field;

// clang-format off
#define FIELD(name) {#name, offsetof(SnugBlockFormat, name)}
static const Field fields[] = {
    FIELD(length), FIELD(bits), FIELD(span), FIELD(scale_type), FIELD(zero), FIELD(zero_bits),
    FIELD(has_min), FIELD(group), FIELD(subscale_bits), FIELD(subscale_zero), FIELD(has_table)};
// clang-format on

int *block_format_field(SnugBlockFormat *format, const char *name) {
  for (int i = 0; i < COUNT_OF(fields); i++) {
    if (strcmp(fields[i].name, name) == 0) {
      return (int *)((char *)format + fields[i].offset);
    }
  }
  return NULL;
}

static bool is_within(int x, int lowest, int highest) {
  return x >= lowest && x <= highest;
}

static const char *size_fault(const SnugBlockFormat *format) {
  if (!is_within(format->bits, 2, 8) || format->bits == 7) {
    return "a code has 2, 3, 4, 5, 6 or 8 bits";
  }
  if (format->span != SNUG_SHORTEST_GROUP && (format->span < 1 || format->span % SNUG_CHUNK != 0)) {
    return "a span is 16 or a multiple of 32";
  }
  if (!is_within(format->length, 1, SNUG_LONGEST_BLOCK) || format->length % SNUG_CHUNK != 0 ||
      format->length % format->span != 0) {
    return "the length is a multiple of 32 and of the span, up to 256";
  }
  bool is_group = (format->group == SNUG_SHORTEST_GROUP || format->group == SNUG_CHUNK) &&
                  format->group <= format->span && is_within(format->subscale_bits, 1, 8) &&
                  is_within(format->subscale_zero, 0, (1 << format->subscale_bits) - 1);
  bool has_groups = format->group || format->subscale_bits || format->subscale_zero;
  return has_groups && !is_group ? "a group is 16 or 32 of a span, with a subscale of 1 to 8 bits"
                                 : NULL;
}

static const char *level_fault(const SnugBlockFormat *format) {
  if (!is_within(format->scale_type, SNUG_SCALE_F16, SNUG_SCALE_POWER) ||
      !is_within(format->has_min, 0, 1) || !is_within(format->has_table, 0, 1)) {
    return "the scale's type is from 0 to 3, and a flag is 0 or 1";
  }
  if (!is_within(format->zero, 0, (1 << format->bits) - 1)) {
    return "the zero is a code";
  }
  int zero_bits = format->zero_bits;
  if (zero_bits && (format->zero || format->has_min || format->has_table ||
                    (zero_bits != 2 && zero_bits != 4 && zero_bits != 8))) {
    return "the spans' zeros have 2, 4 or 8 bits, and exclude a common zero, mins and a table";
  }
  bool is_table = format->bits == 4 && format->zero == 0;
  for (int i = 0; i < SNUG_TABLE_LEVELS; i++) {
    is_table &= is_within(format->table[i], INT8_MIN, INT8_MAX);
  }
  return format->has_table && !is_table
             ? "a table has levels from -128 to 127 for codes of 4 bits, and excludes a zero"
             : NULL;
}

const char *block_format_fault(const SnugBlockFormat *format) {
  const char *fault = size_fault(format);
  return fault ? fault : level_fault(format);
}

// What stands before and after a field's name, and around a list.
typedef struct Syntax {
  const char *before;
  const char *after;
  const char *brackets;
} Syntax;

static const char *spelt(Context *context, SnugBlockFormat format, Syntax syntax) {
  Text text = text_new(context);
  for (int i = 0; i < COUNT_OF(fields); i++) {
    int value = *block_format_field(&format, fields[i].name);
    if (value) {
      text_format(&text, "%s%s%s%s%d", text.length ? ", " : "{", syntax.before, fields[i].name,
                  syntax.after, value);
    }
  }
  if (format.has_table) {
    text_format(&text, ", %stable%s%c", syntax.before, syntax.after, syntax.brackets[0]);
    for (int i = 0; i < SNUG_TABLE_LEVELS; i++) {
      text_format(&text, "%s%d", i > 0 ? ", " : "", format.table[i]);
    }
    text_format(&text, "%c", syntax.brackets[1]);
  }
  text_append(&text, "}");
  return text_string(&text);
}

const char *block_format_record(Context *context, const SnugBlockFormat *format) {
  return spelt(context, *format, (Syntax){"", ": ", "[]"});
}

const char *block_format_initializer(Context *context, const SnugBlockFormat *format) {
  return spelt(context, *format, (Syntax){".", " = ", "{}"});
}
