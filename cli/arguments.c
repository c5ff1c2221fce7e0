// Reads a command line by the table of options. A value may follow its option as the next word,
// after "=", or, for a one-letter option, directly.
#include "cli/arguments.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/suggest.h"
#include "io/literal.h"
#include "support/text.h"

typedef struct Parser {
  Context *context;
  CommandKind command;
  const char *command_name;
  Strings words;
  int next;
  Arguments arguments;
} Parser;

uint64_t parse_number(Context *context, const char *option, const char *text, uint64_t low,
                      uint64_t high) {
  uint64_t number = 0;
  if (!snug_parse_unsigned(text, &number) || number < low || number > high) {
    fail_with(context, STATUS_BAD_USAGE,
              "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, low,
              high, text);
  }
  return number;
}

// 0 if there is no such unit.
static int64_t unit_bytes(const char *unit) {
  if (!*unit || strcasecmp(unit, "B") == 0) {
    return 1;
  }
  int64_t binary = 1;
  int64_t decimal = 1;
  for (const char *letter = "KMGT"; *letter; letter++) {
    binary *= 1024;
    decimal *= 1000;
    if (toupper((unsigned char)*unit) == *letter) {
      if (!unit[1] || strcasecmp(unit + 1, "iB") == 0) {
        return binary;
      }
      return strcasecmp(unit + 1, "B") == 0 ? decimal : 0;
    }
  }
  return 0;
}

// In integers, so that 0.1GB is not a byte short.
int64_t parse_size(Context *context, const char *text) {
  enum { MOST_DIGITS = 24 };
  __int128 digits = 0;
  __int128 divisor = 1;
  int digit_count = 0;
  bool has_point = false;
  const char *at = text;
  for (; digit_count < MOST_DIGITS; at++) {
    if (isdigit((unsigned char)*at)) {
      digits = digits * 10 + (*at - '0');
      divisor *= has_point ? 10 : 1;
      digit_count++;
    } else if (*at == '.' && !has_point) {
      has_point = true;
    } else {
      break;
    }
  }
  int64_t unit = unit_bytes(at + (*at == ' '));
  if (digit_count == 0 || unit == 0 || (has_point && unit == 1)) {
    fail_with(context, STATUS_BAD_USAGE,
              "'%s' is not a size; write one such as 512MiB, 2G, 1.5GB or 4096", text);
  }
  if (digits * unit / divisor > INT64_MAX) {
    fail_with(context, STATUS_BAD_USAGE, "the size '%s' is too large", text);
  }
  return (int64_t)(digits * unit / divisor);
}

static const Option *find_option(const Parser *parser, const char *name) {
  Strings known = {0};
  bool exists = false;
  for (const Option *option = all_options; option->name; option++) {
    bool matches = strcmp(option->name, name) == 0;
    exists |= matches;
    if (option->commands & parser->command) {
      if (matches) {
        return option;
      }
      PUSH(parser->context, known, option->name);
    }
  }
  if (exists) {
    fail_with(parser->context, STATUS_BAD_USAGE, "'snug %s' does not take %s", parser->command_name,
              name);
  }
  fail_with(parser->context, STATUS_BAD_USAGE, "unknown option '%s'%s\nSee 'snug %s --help'.", name,
            suggestion(parser->context, name, known, "options"), parser->command_name);
}

static void check_choice(Context *context, const Option *option, const char *value) {
  Strings choices = {0};
  for (const char *at = option->value; *at; at += *at == '|') {
    int length = (int)strcspn(at, "|");
    PUSH(context, choices, string_format(context, "%.*s", length, at));
    if (strcmp(LAST(choices), value) == 0) {
      return;
    }
    at += length;
  }
  fail_with(context, STATUS_BAD_USAGE, "%s cannot be '%s'%s", option->name, value,
            suggestion(context, value, choices, "choices"));
}

static void store_value(Parser *parser, const Option *option, const char *value) {
  Context *context = parser->context;
  void *field = (char *)&parser->arguments + option->field;
  switch (option->kind) {
  case OPTION_FLAG:
    *(bool *)field = true;
    break;
  case OPTION_CHOICE:
    check_choice(context, option, value);
    *(const char **)field = value;
    break;
  case OPTION_TEXT:
    *(const char **)field = value;
    break;
  case OPTION_NUMBER:
    *(uint64_t *)field = parse_number(context, option->name, value, option->low, option->high);
    break;
  case OPTION_ASSIGNMENTS:
    if (*value == '=' || !strchr(value, '=')) {
      fail_with(context, STATUS_BAD_USAGE, "%s needs %s, not '%s'", option->name, option->value,
                value);
    }
    PUSH(context, *(Strings *)field, value);
    break;
  case OPTION_LIST:
    PUSH(context, *(Strings *)field, value);
    break;
  case OPTION_FOREIGN:
    break;
  }
}

static void add_words(Context *context, Strings *words, const Option *option, const char *value) {
  PUSH(context, *words, option->name);
  if (*option->value) {
    PUSH(context, *words, value);
  }
}

static void read_option(Parser *parser, const char *word) {
  Context *context = parser->context;
  int length = word[1] == '-' || strlen(word) == 2 ? (int)strcspn(word, "=") : 2;
  const Option *option = find_option(parser, string_format(context, "%.*s", length, word));
  const char *value = word + length + (word[length] == '=');
  if (!*option->value && word[length]) {
    fail_with(context, STATUS_BAD_USAGE, "%s takes no value, but '%s' gives one", option->name,
              word);
  }
  // An option where the value should be means that the value was forgotten.
  if (*option->value && !word[length] && parser->next < parser->words.count &&
      !string_starts_with(parser->words.items[parser->next], "--")) {
    value = parser->words.items[parser->next++];
  }
  if (*option->value && !*value) {
    fail_with(context, STATUS_BAD_USAGE, "%s needs a value: %s %s", option->name, option->name,
              option->value);
  }
  store_value(parser, option, value);
  if (option->traits & IN_RECIPE) {
    add_words(context, &parser->arguments.recipe, option, value);
  }
  if (option->traits & IS_FORWARDED) {
    add_words(context, &parser->arguments.forwarded, option, value);
  }
  if (option->traits & ONLY_CPU) {
    parser->arguments.cpu_option = option->name;
  }
  if (option->traits & ONLY_CUDA) {
    parser->arguments.cuda_option = option->name;
  }
}

const char *operand_name(CommandKind command) {
  return command & WITH_MODEL ? "model" : "file";
}

static void read_operand(Parser *parser, const char *word) {
  if (!parser->arguments.model) {
    parser->arguments.model = word;
  } else if (parser->command & (COMMAND_RUN | COMMAND_BENCH | COMMAND_VERIFY | COMMAND_DATASET)) {
    PUSH(parser->context, parser->arguments.inputs, word);
  } else {
    fail_with(parser->context, STATUS_BAD_USAGE, "'snug %s' takes one %s, but got '%s' and '%s'",
              parser->command_name, operand_name(parser->command), parser->arguments.model, word);
  }
}

Arguments arguments_parse(Context *context, CommandKind command, const char *command_name,
                          Strings words) {
  Parser parser = {context, command, command_name, words, 0, {0}};
  bool options_ended = false;
  while (parser.next < words.count && !parser.arguments.help) {
    const char *word = words.items[parser.next++];
    if (options_ended || word[0] != '-' || !word[1]) {
      read_operand(&parser, word);
    } else if (strcmp(word, "--") == 0) {
      options_ended = true;
    } else {
      read_option(&parser, word);
    }
  }
  return parser.arguments;
}
