// Chooses an executable's command and prints its help, both from one table of commands.
#include "runner/arguments.h"

#include <stdio.h>
#include <string.h>

#include "io/suggest.h"
#include "runtime/core/model.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MOST_EXAMPLES = 4, TAKING_INPUTS = SNUG_EXECUTABLE_RUN | SNUG_EXECUTABLE_BENCH };

typedef struct ExecutableCommand {
  const char *name;
  SnugCommand bit;
  const char *summary;
  const char *examples[MOST_EXAMPLES];
} ExecutableCommand;

const char *const snug_overlong_names[] = {"error", "split", "cut", "drop"};

static const ExecutableCommand commands[] = {
    {"run",
     SNUG_EXECUTABLE_RUN,
     "Call an entry, and print or save its outputs",
     {"x=x.npy -o outputs.npz", "'x=[[1, 2], [3, 4]]' --json",
      "inputs.npz --load state.safetensors --save state.safetensors",
      "--data test.safetensors --bucket 1 -o outputs.safetensors"}},
    {"bench",
     SNUG_EXECUTABLE_BENCH,
     "Time an entry, on random inputs where none are given",
     {"--dim B=8 --seconds 5", "x=x.npy --profile --json"}},
    {"train",
     SNUG_EXECUTABLE_TRAIN,
     "Call the entry 'train' on batches of a data file",
     {"--data train.npz --valid valid.npz --epochs 10 --checkpoint run",
      "--data text.npz --overlong split --steps 5000 --log run.jsonl"}},
    {"info",
     SNUG_EXECUTABLE_INFO,
     "Describe the entries, the memory plan and the build",
     {"--json"}},
};

// Null, with the error set, if there is none of that name.
static const ExecutableCommand *find_command(const char *name, SnugIoError *error) {
  for (int i = 0; i < COUNT(commands); i++) {
    if (strcmp(commands[i].name, name) == 0) {
      return &commands[i];
    }
  }
  snug_io_misuse(error, "there is no command '%s'", name);
  snug_io_suggest(error, name, SNUG_NAMES(commands, COUNT(commands)), "commands");
  return NULL;
}

// Options may stand before the command, so a first parse takes those of every command.
bool snug_parse_command(const char *program, SnugWords words, SnugArguments *arguments,
                        SnugIoError *error) {
  if (!snug_parse_arguments(words, SNUG_EXECUTABLE_COMMANDS, program, arguments, error)) {
    return false;
  }
  const char *name = arguments->subject;
  if (name != NULL && strcmp(name, "help") == 0) {
    arguments->help = true;
    name = arguments->inputs.count > 0 ? arguments->inputs.items[0] : NULL;
  }
  if (name == NULL) {
    snug_io_misuse(error, "expected a command");
    return arguments->help ||
           snug_io_list(error, SNUG_NAMES(commands, COUNT(commands)), "commands");
  }
  const ExecutableCommand *command = find_command(name, error);
  if (command == NULL) {
    return false;
  }
  arguments->command = command->bit;
  if (arguments->help) {
    return true;
  }
  snug_free_arguments(arguments);
  return snug_parse_arguments(words, command->bit, name, arguments, error) &&
         ((command->bit & TAKING_INPUTS) != 0 || arguments->inputs.count == 0 ||
          snug_io_misuse(error, "'%s' takes no inputs, but was given '%s'", name,
                         arguments->inputs.items[0]));
}

static void print_examples(const char *program, unsigned shown) {
  printf("\nExamples:\n");
  for (int i = 0; i < COUNT(commands); i++) {
    for (int j = 0; (shown & commands[i].bit) != 0 && j < MOST_EXAMPLES; j++) {
      if (commands[i].examples[j] != NULL) {
        printf("  %s %s %s\n", program, commands[i].name, commands[i].examples[j]);
      }
    }
  }
}

void snug_print_help(const SnugModel *model, const char *program, unsigned shown) {
  printf("Usage: %s COMMAND [INPUT...] [OPTION...]\n\n", program);
  printf("The model '%s', compiled by Snug.\n\nCommands:\n", model->name);
  for (int i = 0; i < COUNT(commands); i++) {
    if ((shown & commands[i].bit) != 0) {
      printf("  %-19s%s\n", commands[i].name, commands[i].summary);
    }
  }
  if ((shown & TAKING_INPUTS) != 0) {
    printf(
        "\nInputs, whose names and shapes 'info' lists:\n"
        "  NAME=FILE         A .npy, .npz, .safetensors or .gguf file\n"
        "  NAME=LITERAL      Such as 3, -inf, true, [] or [[1,2],[3,4]]\n"
        "  FILE              A .npz, .safetensors or .gguf file with inputs under their names\n");
  }
  printf("\nOptions:\n");
  for (const SnugOption *option = snug_options; option->name != NULL; option++) {
    if ((option->commands & shown) != 0 && option->help != NULL) {
      snug_print_option(option);
    }
  }
  print_examples(program, shown);
  printf("\nExit status: 0 done, 1 bad data, 2 bad usage, 3 not enough memory.\n");
}
