// Translates a tokenizer's regular expression from Oniguruma's dialect to PCRE2's. Most of it means
// the same in both. What differs is spelled out, or else refused.
#include <string.h>

#include "compiler/tokenizer/builder.h"
#include "runner/tokenizer/pipeline.h"

#define WORD_MEMBERS "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{24B6}-\\x{24E9}"
#define LATIN_NUMBERS "\\xB2\\xB3\\xB9\\xBC-\\xBE" // These belong to words only outside brackets.
#define WORD_CLASS "[" WORD_MEMBERS LATIN_NUMBERS "]"

typedef struct Translation {
  TableBuilder *builder;
  const char *pattern;
  Text text;
  int depth; // Of brackets. An inner pair only adds its members to the outer.
} Translation;

_Noreturn static void refuse(const Translation *translation, const char *reason) {
  tables_fail(translation->builder, "the tokenizer's pattern '%s' is not supported: %s",
              translation->pattern, reason);
}

// The members of an escaped class, where PCRE2 has others: its \s takes U+180E, and its \w no
// marks.
static const char *class_members(char letter) {
  switch (letter | ('a' - 'A')) {
  case 's':
    return "\\t-\\r\\x{85}\\p{Z}";
  case 'w':
    return WORD_MEMBERS;
  case 'h':
    return "0-9A-Fa-f";
  default:
    return NULL;
  }
}

// Returns the problem's number, or zero.
static int try_pattern(const char *pattern) {
  int problem = 0;
  size_t offset = 0;
  pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, SNUG_REGEX_OPTIONS,
                                   &problem, &offset, NULL);
  problem = code != NULL ? 0 : problem;
  pcre2_code_free(code);
  return problem;
}

// A script's bare name takes in the punctuation that it shares with others, in newer PCRE2.
static size_t translate_property(Translation *translation, const char *escape) {
  int length = (int)strcspn(escape, "}");
  const char *script =
      string_format(translation->builder->context, "%.3ssc:%.*s}", escape, length - 3, escape + 3);
  if (escape[length] == '\0' || length <= (int)strlen("\\p{Lu") || try_pattern(script) != 0) {
    text_append_bytes(&translation->text, escape, 2);
    return 2;
  }
  text_append(&translation->text, script);
  return (size_t)length + 1;
}

// Each of these returns how many bytes it took.
static size_t translate_escape(Translation *translation, const char *escape) {
  char letter = escape[1];
  if (letter == '\0') {
    refuse(translation, "it ends with a backslash");
  }
  const char *members = class_members(letter);
  bool is_negated = letter < 'a';
  if (members != NULL && translation->depth == 0) {
    text_format(&translation->text, "[%s%s%s]", is_negated ? "^" : "", members,
                letter == 'w' || letter == 'W' ? LATIN_NUMBERS : "");
  } else if ((letter == 'b' || letter == 'B') && translation->depth == 0) {
    text_format(&translation->text, "(?(?<=%s)(?%c%s)|(?%c%s))", WORD_CLASS, is_negated ? '=' : '!',
                WORD_CLASS, is_negated ? '!' : '=', WORD_CLASS);
  } else if (members != NULL && !is_negated) {
    text_append(&translation->text, members);
  } else if (letter == 'u' && strspn(escape + 2, "0123456789abcdefABCDEF") >= 4) {
    text_format(&translation->text, "\\x{%.4s}", escape + 2);
    return strlen("\\uFFFF");
  } else if ((letter == 'p' || letter == 'P') && escape[2] == '{') {
    return translate_property(translation, escape);
  } else if (letter == 'v') {
    text_append(&translation->text, "\\x0B");
  } else if (strchr("KGHQ", letter)) {
    refuse(translation, string_format(translation->builder->context, "it has \\%c", letter));
  } else {
    text_append_bytes(&translation->text, escape, 2);
  }
  return 2;
}

static size_t translate_in_class(Translation *translation, const char *at) {
  size_t length = 1;
  if (string_starts_with(at, "&&") || string_starts_with(at, "[^")) {
    refuse(translation, "it intersects or subtracts classes");
  }
  if (string_starts_with(at, "[:") && strstr(at, ":]")) {
    length = (size_t)(strstr(at, ":]") - at) + 2;
  } else if (*at == '[' || *at == ']') {
    translation->depth += *at == '[' ? 1 : -1;
    if (translation->depth > 0) {
      return 1;
    }
  }
  text_append_bytes(&translation->text, at, length);
  return length;
}

static size_t translate_outside_class(Translation *translation, const char *at) {
  if (string_starts_with(at, "(?m") || string_starts_with(at, "(*")) {
    refuse(translation, "it changes the rules of matching");
  }
  translation->depth = *at == '[';
  text_append_bytes(&translation->text, at, 1);
  if (string_starts_with(at, "{,")) {
    text_append(&translation->text, "0");
  }
  return 1;
}

SnugArray tables_add_regex(TableBuilder *builder, SnugString pattern) {
  Translation translation = {builder, pattern.bytes, text_new(builder->context), 0};
  for (const char *at = pattern.bytes; at < pattern.bytes + pattern.length;) {
    if (*at == '\0') {
      text_append(&translation.text, "\\x00");
      at++;
      continue;
    }
    at += *at == '\\'             ? translate_escape(&translation, at)
          : translation.depth > 0 ? translate_in_class(&translation, at)
                                  : translate_outside_class(&translation, at);
  }
  const char *result = text_string(&translation.text);
  int problem = try_pattern(result);
  if (problem != 0) {
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(problem, reason, sizeof reason);
    refuse(&translation, (const char *)reason);
  }
  builder->regex_bytes += translation.text.length + 1;
  return tables_add(builder, result, translation.text.length, 1);
}
