// The `snug` command: picks a command, runs it, and turns its failure into a message and a status.
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/complete.h"
#include "cli/manual.h"
#include "cli/suggest.h"

typedef struct Invocation {
  Session session;
  Strings words; // Those after the program's name.
} Invocation;

static const Command *find_command(Context *context, const char *name) {
  Strings names = {0};
  for (const Command *command = all_commands; command->name; command++) {
    if (strcmp(command->name, name) == 0) {
      return command;
    }
    PUSH(context, names, command->name);
  }
  PUSH(context, names, "--help");
  PUSH(context, names, "--version");
  fail_with(context, STATUS_BAD_USAGE, "unknown command '%s'%s\nSee 'snug --help'.", name,
            suggestion(context, name, names, "commands"));
}

static void run_command(Session *session, const Command *command, Strings words) {
  Context *context = session->context;
  session->command = command->name;
  session->arguments = arguments_parse(context, command->kind, command->name, words);
  if (session->arguments.help) {
    fputs(help_for_command(context, command), stdout);
  } else if (session->arguments.model || session->arguments.list_passes ||
             session->arguments.dataset.audio.count > 0) {
    command->run(session);
  } else {
    fail_with(context, STATUS_BAD_USAGE, "no %s was given\nUsage: snug %s %s",
              operand_name(command->kind), command->name, command->usage);
  }
}

static void dispatch(void *data) {
  Invocation *invocation = data;
  Context *context = invocation->session.context;
  Strings words = invocation->words;
  if (words.count <= 0) {
    fail_with(context, STATUS_BAD_USAGE, "no command was given\n\n%s", help_for_snug(context));
  }
  const char *first = words.items[0];
  Strings rest = {words.items + 1, words.count - 1, 0};
  if (strcmp(first, "--version") == 0) {
    puts("snug " SNUG_VERSION);
  } else if (strcmp(first, "--manual") == 0) {
    fputs(manual_page(context), stdout);
  } else if (strcmp(first, "--complete") == 0) {
    complete_words(context, rest);
  } else if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 ||
             strcmp(first, "help") == 0) {
    fputs(rest.count > 0 ? help_for_command(context, find_command(context, rest.items[0]))
                         : help_for_snug(context),
          stdout);
  } else {
    run_command(&invocation->session, find_command(context, first), rest);
  }
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fail_on_file(context, "write", "standard output");
  }
}

int main(int argc, char **argv) {
  signal(SIGCHLD, SIG_DFL); // If our parent ignores it, we could not wait for the C compiler.
  signal(SIGXFSZ, SIG_IGN); // A file that grows past its limit is an error like a full disk.
  Context context = {0};
  Cleanups cleanups = {.context = &context};
  Invocation invocation = {.session = {.context = &context, .cleanups = &cleanups},
                           .words = {(const char **)argv + 1, argc - 1, 0}};
  Status status = STATUS_DONE;
  if (!context_try(&context, dispatch, &invocation)) {
    fflush(stdout);
    fputs(context.message, stderr);
    status = context.status;
  }
  cleanups_run(&cleanups, 0);
  context_destroy(&context);
  return (int)status;
}
