// One table of commands and one of options drive both the parser and the help.
#include "runner/arguments.h"

#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/literal.h"
#include "io/suggest.h"
#include "runtime/core/model.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define FIELD(name) offsetof(SnugArguments, name)

enum {
  RUN = 1 << SNUG_COMMAND_RUN,
  BENCH = 1 << SNUG_COMMAND_BENCH,
  TRAIN = 1 << SNUG_COMMAND_TRAIN,
  INFO = 1 << SNUG_COMMAND_INFO,
  ALL = RUN | BENCH | TRAIN | INFO,
};

enum { MOST_EXAMPLES = 4 };

typedef struct Command {
  const char *name;
  const char *summary;
  const char *examples[MOST_EXAMPLES];
} Command;

typedef enum Kind { FLAG, TEXT, TEXTS, NUMBER, POSITIVE, ORDINAL, SECONDS, OVERLONG } Kind;

typedef struct Option {
  const char *name;
  const char *value;
  Kind kind;
  unsigned commands;
  size_t field;
  const char *summary; // Null hides the option.
} Option;

const char *const snug_overlong_names[] = {"error", "split", "cut", "drop"};

static const Command commands[] = {
    [SNUG_COMMAND_RUN] = {"run",
                          "Call an entry, and print or save its outputs",
                          {"x=x.npy -o outputs.npz", "'x=[[1, 2], [3, 4]]' --json",
                           "inputs.npz --load state.safetensors --save state.safetensors",
                           "--data test.safetensors --bucket 1 -o outputs.safetensors"}},
    [SNUG_COMMAND_BENCH] = {"bench",
                            "Time an entry, on random inputs where none are given",
                            {"--dim B=8 --seconds 5", "x=x.npy --profile --json"}},
    [SNUG_COMMAND_TRAIN] = {"train",
                            "Call the entry 'train' on batches of a data file",
                            {"--data train.npz --valid valid.npz --epochs 10 --checkpoint run",
                             "--data text.npz --overlong split --steps 5000 --log run.jsonl"}},
    [SNUG_COMMAND_INFO] = {"info",
                           "Describe the entries, the memory plan and the build",
                           {"--json"}},
};

// clang-format off
static const Option options[] = {
  {"--entry",   "NAME",   TEXT,     ALL,         FIELD(entry),   "The entry, if there are several"},
  {"-o",        "FILE",   TEXT,     RUN,         FIELD(output),
   "Save the outputs as .npz, .safetensors or, if there is one, .npy"},
  {"--output",  "FILE",   TEXT,     RUN,         FIELD(output),  "The same as -o"},
  {"--repeat",  "N",      POSITIVE, RUN,         FIELD(repeat),  "Call N times; report the last"},
  {"--data",    "FILE",   TEXTS,    RUN | TRAIN, FIELD(train.data),
   "A .npz or .safetensors file of examples; or ENTRY=FILE"},
  {"--share",   "ENTRY=N", TEXTS,   TRAIN,       FIELD(train.shares),
   "With several --data, an entry's weight in each step's draw"},
  {"--valid",   "FILE",   TEXTS,    TRAIN,       FIELD(train.valid),
   "Data for the entry 'valid', after each epoch; or ENTRY=FILE, repeatable"},
  {"--valid-every", "N",  POSITIVE, TRAIN,       FIELD(train.valid_every),
   "Validate every N steps too"},
  {"--epochs",  "N",      POSITIVE, TRAIN,       FIELD(train.epochs),
   "End after epoch N (default 1, unless --steps is given)"},
  {"--steps",   "N",      POSITIVE, TRAIN,       FIELD(train.steps),
   "End after step N, counted from the very start"},
  {"--batch",   "N",      POSITIVE, RUN | TRAIN, FIELD(train.batch),
   "The most examples in a batch (default: what the bounds allow)"},
  {"--batch-tokens", "N", POSITIVE, RUN | TRAIN, FIELD(train.batch_tokens),
   "The most tokens in a batch, padding included"},
  {"--bucket",  "N",      POSITIVE, RUN | TRAIN, FIELD(train.bucket),
   "Batch similar lengths together, and pad to multiples of N"},
  {"--overlong", "WHAT",  OVERLONG, RUN | TRAIN, FIELD(train.overlong),
   "For examples that do not fit: error (default), cut; in training also split, drop"},
  {"--checkpoint", "DIR", TEXT,     TRAIN,       FIELD(train.checkpoint),
   "Save checkpoints in this folder, and resume from its last"},
  {"--save-every", "N",   POSITIVE, TRAIN,       FIELD(train.save_every),
   "Save every N steps (default: each epoch, and every 5 minutes)"},
  {"--keep",    "N",      POSITIVE, TRAIN,       FIELD(train.keep),
   "How many checkpoints to keep beside the best (default: as before, or 3)"},
  {"--log",     "FILE",   TEXT,     TRAIN,       FIELD(train.log),
   "Write a line of JSON for each step, epoch and validation"},
  {"--save",    "FILE",   TEXT,     RUN | TRAIN, FIELD(save),
   "Afterwards, save the weights and state that can change"},
  {"--load",    "FILE",   TEXT,     ALL,         FIELD(load), 
   "Start from what --save wrote, or from a checkpoint"},
  {"--dim",     "NAME=N", TEXTS,    RUN | BENCH, FIELD(dims),    "Set a dimension; repeatable"},
  {"--seconds", "S",      SECONDS,  BENCH,       FIELD(seconds), "How long to measure (default 2)"},
  {"--profile", "",       FLAG,     BENCH,       FIELD(profile), "Time each kernel too"},
  {"--threads", "N",      POSITIVE, ALL,         FIELD(threads),
   "How many threads (default: one for each core, up to the plan's limit)"},
  {"--device",  "N",      ORDINAL,  ALL,         FIELD(device),
   "Which GPU, for a model compiled for CUDA (default 0)"},
  {"--offload-dir", "DIR", TEXT,    ALL,         FIELD(offload_folder),
   "Where a model compiled with --offload keeps its file"},
  {"--seed",    "N",      NUMBER,   ALL,         FIELD(seed),    "For random numbers (default 0)"},
  {"--full",    "",       FLAG,     ALL,         FIELD(full),
   "Print large tensors and long tables in full"},
  {"--json",    "",       FLAG,     ALL,         FIELD(json),    "Print JSON"},
  {"--compiled-from", "FILE", TEXTS, ALL,        FIELD(sources), NULL},
  {"--help",    "",       FLAG,     ALL,         FIELD(help),    "Print this help"},
};
// clang-format on

static bool parse_seconds(const char *text, double *seconds) {
  char *end = NULL;
  *seconds = strtod(text, &end);
  return end != text && *end == '\0' && isfinite(*seconds) && *seconds >= 0;
}

static bool parse_ordinal(const char *text, int *ordinal) {
  uint64_t number = 0;
  bool ok = snug_parse_unsigned(text, &number) && number <= INT_MAX;
  *ordinal = ok ? (int)number : -1;
  return ok;
}

static bool parse_overlong(const char *text, SnugOverlong *overlong) {
  for (int i = 0; i < COUNT(snug_overlong_names); i++) {
    if (strcmp(text, snug_overlong_names[i]) == 0) {
      *overlong = (SnugOverlong)i;
      return true;
    }
  }
  return false;
}

static bool wants(const Option *option, const char *what, const char *value, SnugIoError *error) {
  return snug_io_misuse(error, "%s takes %s, not '%s'", option->name, what, value);
}

static bool apply_option(SnugArguments *arguments, const Option *option, const char *value,
                         SnugIoError *error) {
  void *field = (char *)arguments + option->field;
  switch (option->kind) {
  case FLAG:
    *(bool *)field = true;
    break;
  case TEXT:
    *(const char **)field = value;
    break;
  case TEXTS:
    ((SnugWords *)field)->items[((SnugWords *)field)->count++] = value;
    break;
  case NUMBER:
    return snug_parse_unsigned(value, field) ||
           wants(option, "a whole number from 0 to 2^64 - 1", value, error);
  case POSITIVE:
    return (snug_parse_unsigned(value, field) && *(uint64_t *)field > 0) ||
           wants(option, "a whole number from 1 up", value, error);
  case ORDINAL:
    return parse_ordinal(value, field) ||
           wants(option, "a device's number, from 0 up", value, error);
  case SECONDS:
    return parse_seconds(value, field) || wants(option, "a number of seconds", value, error);
  case OVERLONG:
    return parse_overlong(value, field) || wants(option, "error, split, cut or drop", value, error);
  }
  return true;
}

static const Option *find_option(const char *word, SnugIoError *error) {
  char name[64];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
  for (int i = 0; i < COUNT(options); i++) {
    if (strcmp(options[i].name, strcmp(name, "-h") == 0 ? "--help" : name) == 0) {
      return &options[i];
    }
  }
  snug_io_misuse(error, "there is no option '%s'", name);
  snug_io_suggest(error, name, SNUG_NAMES(options, COUNT(options)), "options");
  return NULL;
}

// Takes the option at `argv[*index]`, and leaves the index at its last word.
static const Option *parse_option(SnugArguments *arguments, int argc, char **argv, int *index,
                                  SnugIoError *error) {
  const Option *option = find_option(argv[*index], error);
  if (option == NULL) {
    return NULL;
  }
  const char *equals = strchr(argv[*index], '=');
  const char *value = equals != NULL ? equals + 1 : "";
  if (option->kind == FLAG) {
    if (equals != NULL) {
      wants(option, "no value", value, error);
      return NULL;
    }
  } else {
    if (equals == NULL && *index + 1 < argc && strncmp(argv[*index + 1], "--", 2) != 0) {
      value = argv[++*index];
    }
    if (*value == '\0') {
      snug_io_misuse(error, "%s needs a value: %s %s", option->name, option->name, option->value);
      return NULL;
    }
  }
  return apply_option(arguments, option, value, error) ? option : NULL;
}

static bool parse_word(SnugArguments *arguments, const char *word, SnugIoError *error) {
  if (arguments->command != SNUG_COMMAND_NONE) {
    arguments->inputs.items[arguments->inputs.count++] = word;
    return true;
  }
  if (strcmp(word, "help") == 0) {
    arguments->help = true;
    return true;
  }
  for (int i = 0; i < COUNT(commands); i++) {
    if (strcmp(commands[i].name, word) == 0) {
      arguments->command = (SnugCommand)i;
      return true;
    }
  }
  snug_io_misuse(error, "there is no command '%s'", word);
  return snug_io_suggest(error, word, SNUG_NAMES(commands, COUNT(commands)), "commands");
}

static bool check_command(const SnugArguments *arguments, const bool *used, SnugIoError *error) {
  if (arguments->command == SNUG_COMMAND_NONE) {
    snug_io_misuse(error, "expected a command");
    return snug_io_list(error, SNUG_NAMES(commands, COUNT(commands)), "commands");
  }
  for (int i = 0; i < COUNT(options); i++) {
    if (used[i] && (options[i].commands & 1U << arguments->command) == 0) {
      return snug_io_misuse(error, "%s is not an option of '%s'", options[i].name,
                            commands[arguments->command].name);
    }
  }
  if ((1U << arguments->command & (RUN | BENCH)) == 0 && arguments->inputs.count > 0) {
    return snug_io_misuse(error, "'%s' takes no inputs, but was given '%s'",
                          commands[arguments->command].name, arguments->inputs.items[0]);
  }
  return true;
}

bool snug_parse_arguments(int argc, char **argv, SnugArguments *arguments, SnugIoError *error) {
  *arguments = (SnugArguments){
      .program = argc > 0 ? argv[0] : "model",
      .command = SNUG_COMMAND_NONE,
      .inputs.items = calloc((size_t)argc + 1, sizeof(char *)),
      .dims.items = calloc((size_t)argc + 1, sizeof(char *)),
      .sources.items = calloc((size_t)argc + 1, sizeof(char *)),
      .train.data.items = calloc((size_t)argc + 1, sizeof(char *)),
      .train.shares.items = calloc((size_t)argc + 1, sizeof(char *)),
      .train.valid.items = calloc((size_t)argc + 1, sizeof(char *)),
      .repeat = 1,
      .device = -1,
      .seconds = 2,
  };
  if (arguments->inputs.items == NULL || arguments->dims.items == NULL ||
      arguments->train.data.items == NULL || arguments->train.shares.items == NULL ||
      arguments->train.valid.items == NULL || arguments->sources.items == NULL) {
    return snug_io_no_memory(error);
  }
  bool used[COUNT(options)] = {false};
  bool options_ended = false;
  for (int i = 1; i < argc; i++) {
    if (options_ended || argv[i][0] != '-') {
      if (!parse_word(arguments, argv[i], error)) {
        return false;
      }
    } else if (strcmp(argv[i], "--") == 0) {
      options_ended = true;
    } else {
      const Option *option = parse_option(arguments, argc, argv, &i, error);
      if (option == NULL) {
        return false;
      }
      used[option - options] = true;
    }
  }
  return arguments->help || check_command(arguments, used, error);
}

void snug_free_arguments(SnugArguments *arguments) {
  free(arguments->inputs.items);
  free(arguments->dims.items);
  free(arguments->sources.items);
  free(arguments->train.data.items);
  free(arguments->train.shares.items);
  free(arguments->train.valid.items);
}

static void print_examples(const char *program, unsigned shown) {
  printf("\nExamples:\n");
  for (int i = 0; i < COUNT(commands); i++) {
    for (int j = 0; (shown & 1U << i) != 0 && j < MOST_EXAMPLES; j++) {
      if (commands[i].examples[j] != NULL) {
        printf("  %s %s %s\n", program, commands[i].name, commands[i].examples[j]);
      }
    }
  }
}

void snug_print_help(const SnugModel *model, const SnugArguments *arguments) {
  unsigned shown = arguments->command == SNUG_COMMAND_NONE ? ALL : 1U << arguments->command;
  printf("Usage: %s COMMAND [INPUT...] [OPTION...]\n\n", arguments->program);
  printf("The model '%s', compiled by Snug.\n\nCommands:\n", model->name);
  for (int i = 0; i < COUNT(commands); i++) {
    if ((shown & 1U << i) != 0) {
      printf("  %-19s%s\n", commands[i].name, commands[i].summary);
    }
  }
  if ((shown & (RUN | BENCH)) != 0) {
    printf("\nInputs, whose names and shapes 'info' lists:\n"
           "  NAME=FILE         A .npy, .npz or .safetensors file\n"
           "  NAME=LITERAL      Such as 3, -inf, true, [] or [[1,2],[3,4]]\n"
           "  FILE              A .npz or .safetensors file with inputs under their names\n");
  }
  printf("\nOptions:\n");
  for (int i = 0; i < COUNT(options); i++) {
    if ((options[i].commands & shown) != 0 && options[i].summary != NULL) {
      printf("  %s %-*s%s\n", options[i].name, 18 - (int)strlen(options[i].name), options[i].value,
             options[i].summary);
    }
  }
  print_examples(arguments->program, shown);
  printf("\nExit status: 0 done, 1 bad data, 2 bad usage, 3 not enough memory.\n");
}
