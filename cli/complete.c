// Completes a command line from the tables of commands, options and passes.
#include "cli/complete.h"

#include <stdio.h>
#include <string.h>

#include "cli/commands.h"

static void offer(const char *typed, const char *word, const char *meaning) {
  if (string_starts_with(word, typed)) {
    printf("%s%s%s\n", word, meaning ? "\t" : "", meaning ? meaning : "");
  }
}

static void offer_commands(const char *typed) {
  for (const Command *command = all_commands; command->name; command++) {
    offer(typed, command->name, command->summary);
  }
}

static void offer_options(const char *typed, SnugCommand kind) {
  for (const SnugOption *option = snug_options; option->name; option++) {
    if (option->help && (option->commands & kind)) {
      offer(typed, option->name, option->help);
    }
  }
  offer(typed, "--help", "List the options");
}

static void offer_passes(const char *typed, bool only_optional) {
  for (const Pass *pass = all_passes; pass->name; pass++) {
    if (pass->skip || !only_optional) {
      offer(typed, pass->name, pass->description);
    }
  }
}

// In the form of a value, such as "PASS|all", a word in lower case stands for itself.
static void offer_values(Context *context, const char *typed, const SnugOption *option) {
  if (strcmp(option->name, "--disable-pass") == 0 || string_starts_with(option->value, "PASS")) {
    offer_passes(typed, option->kind == SNUG_OPTION_LIST);
  }
  for (const char *at = option->value; strchr(option->value, '|') && *at; at += *at == '|') {
    int length = (int)strcspn(at, "|");
    if (*at >= 'a' && *at <= 'z') {
      offer(typed, string_format(context, "%.*s", length, at), NULL);
    }
    at += length;
  }
}

static void complete_arguments(Context *context, SnugCommand kind, Strings words) {
  const char *typed = LAST(words);
  const SnugOption *waiting = snug_find_option(kind, words.items[words.count - 2]);
  if (waiting && waiting->kind != SNUG_OPTION_FLAG) {
    offer_values(context, typed, waiting);
  } else if (typed[0] == '-') {
    offer_options(typed, kind);
  }
}

void complete_words(Context *context, Strings words) {
  if (words.count <= 1) {
    const char *typed = words.count == 1 ? words.items[0] : "";
    offer_commands(typed);
    offer(typed, "help", "List a command's options");
    if (typed[0] == '-') {
      offer(typed, "--help", "List the commands");
      offer(typed, "--manual", "Print the manual page");
      offer(typed, "--version", "Print the version");
    }
    return;
  }
  if (words.count == 2 && strcmp(words.items[0], "help") == 0) {
    offer_commands(LAST(words));
  }
  for (const Command *command = all_commands; command->name; command++) {
    if (strcmp(command->name, words.items[0]) == 0) {
      complete_arguments(context, command->kind, words);
    }
  }
}
