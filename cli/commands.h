// The commands of `snug`. Each prints its results, and fails through the session's context.
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "cli/session.h"

typedef struct Command {
  const char *name;
  CommandKind kind;
  void (*run)(Session *session);
  const char *usage;
  const char *summary;
  const char *examples;
} Command;

// Ended by one without a name.
extern const Command all_commands[];

void command_compile(Session *session);
void command_execute(Session *session); // `run`, `bench` and `train`.
void command_ir(Session *session);
void command_plan(Session *session);
void command_verify(Session *session);
void command_check(Session *session);
void command_import(Session *session);
void command_dataset(Session *session);

const char *help_for_snug(Context *context);
const char *help_for_command(Context *context, const Command *command);

#endif
