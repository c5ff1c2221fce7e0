// The command line of an executable, parsed.
#ifndef SNUG_RUNNER_ARGUMENTS_H
#define SNUG_RUNNER_ARGUMENTS_H

#include "io/error.h"

typedef enum SnugCommand {
  SNUG_COMMAND_RUN,
  SNUG_COMMAND_BENCH,
  SNUG_COMMAND_TRAIN,
  SNUG_COMMAND_INFO,
  SNUG_COMMAND_NONE,
} SnugCommand;

typedef struct SnugWords {
  const char **items;
  int count;
} SnugWords;

// What becomes of an example that does not fit the bounds.
typedef enum SnugOverlong {
  SNUG_OVERLONG_ERROR,
  SNUG_OVERLONG_SPLIT,
  SNUG_OVERLONG_CUT,
  SNUG_OVERLONG_DROP,
} SnugOverlong;

extern const char *const snug_overlong_names[SNUG_OVERLONG_DROP + 1];

// A number that was not given is 0.
typedef struct SnugTrainArguments {
  SnugWords data;
  SnugWords shares;
  SnugWords valid;
  const char *checkpoint;
  const char *log;
  uint64_t epochs;
  uint64_t steps;
  uint64_t batch;
  uint64_t batch_tokens;
  uint64_t bucket;
  uint64_t valid_every;
  uint64_t save_every;
  uint64_t keep;
  SnugOverlong overlong;
} SnugTrainArguments;

// Strings point into `argv`, and are null where the option was not given.
typedef struct SnugArguments {
  const char *program;
  SnugCommand command;
  SnugWords inputs;
  SnugWords dims;
  SnugWords sources; // What `snug run` or `snug train` has just compiled the model from.
  const char *entry;
  const char *output;
  const char *load;
  const char *save;
  uint64_t threads;
  uint64_t seed;
  uint64_t repeat;
  int device; // -1 if not given.
  const char *offload_folder;
  double seconds;
  bool help;
  bool json;
  bool full;
  bool profile;
  SnugTrainArguments train;
  int rank; // These two come from the job, not from the command line.
  int rank_count;
} SnugArguments;

// The arguments are to be freed whether or not this succeeds.
bool snug_parse_arguments(int argc, char **argv, SnugArguments *arguments, SnugIoError *error);
void snug_free_arguments(SnugArguments *arguments);

// Describes the command, or all of them if there is none.
void snug_print_help(const SnugModel *model, const SnugArguments *arguments);

#endif
