// Puts the tables of commands and options into the text of manual.roff.
#include "cli/manual.h"

#include <string.h>

#include "cli/commands.h"
#include "support/embedded.h"

#define MARK "@COMMANDS@\n"

extern const EmbeddedFile manual_files[];

// Without escapes, roff would set dashes and quotes that no shell accepts.
static const char *escaped(Context *context, const char *plain) {
  Text text = text_new(context);
  for (const char *at = plain; *at; at++) {
    if (*at == '.' && (at == plain || at[-1] == '\n')) {
      text_append(&text, "\\&");
    }
    if (*at == '-' || *at == '\\') {
      text_append(&text, *at == '-' ? "\\-" : "\\e");
    } else if (*at == '\'' || *at == '`') {
      text_append(&text, *at == '`' ? "\\(ga" : "\\(aq");
    } else {
      text_append_bytes(&text, at, 1);
    }
  }
  return text_string(&text);
}

static void append_option(Text *text, const SnugOption *option) {
  Context *context = text->context;
  text_format(text, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s.\n", escaped(context, option->name),
              escaped(context, option->value), escaped(context, option->help));
}

static void append_command(Text *text, const Command *command) {
  Context *context = text->context;
  text_format(text, ".SS \"snug %s %s\"\n%s.\n.PP\n.EX\n%s.EE\n", command->name,
              escaped(context, command->usage), escaped(context, command->summary),
              escaped(context, command->examples));
  bool shares = command->kind & SNUG_COMPILING_COMMANDS;
  for (const SnugOption *option = snug_options; option->name; option++) {
    if (option->help && (option->commands & command->kind) &&
        !(shares && option_is_shared(option))) {
      append_option(text, option);
    }
  }
}

const char *manual_page(Context *context) {
  const char *frame = manual_files[0].text;
  const char *mark = strstr(frame, MARK);
  Text text = text_new(context);
  text_append(&text, ".TH SNUG 1 \"\" \"Snug " SNUG_VERSION "\"\n");
  text_append_bytes(&text, frame, (size_t)(mark - frame));
  for (const Command *command = all_commands; command->name; command++) {
    append_command(&text, command);
  }
  text_append(&text, ".SH SHARED OPTIONS\n"
                     "Every command but \\fBimport\\fR and \\fBdataset\\fR takes these.\n");
  for (const SnugOption *option = snug_options; option->name; option++) {
    if (option->help && option_is_shared(option)) {
      append_option(&text, option);
    }
  }
  text_append(&text, mark + strlen(MARK));
  return text_string(&text);
}
