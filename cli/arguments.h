// The command line: its options, and what it asked for.
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "codegen/toolchain/files.h"

// A bit each, so that an option can name the commands that take it.
typedef enum CommandKind {
  COMMAND_COMPILE = 1,
  COMMAND_RUN = 2,
  COMMAND_BENCH = 4,
  COMMAND_IR = 8,
  COMMAND_PLAN = 16,
  COMMAND_VERIFY = 32,
  COMMAND_CHECK = 64,
  COMMAND_TRAIN = 128,
  COMMAND_IMPORT = 256,
  COMMAND_DATASET = 512,
  COMPILING = 255,  // Every command but `import` and `dataset`.
  WITH_MODEL = 511, // Every command but `dataset`.
  EVERY_COMMAND = 1023,
} CommandKind;

typedef struct DatasetArguments {
  const char *by;
  const char *begin;
  const char *end;
  const char *unknown;
  Strings audio;
  uint64_t sample_rate;
  Strings reserved;
  Strings vocabularies;
  Strings new_vocabularies;
  bool shared_vocabulary;
  uint64_t max_vocabulary;
  uint64_t min_count;
  uint64_t window;
  uint64_t stride;
  const char *valid;
  uint64_t valid_percent;
  bool decode;
} DatasetArguments;

// What was not given is null, false or 0.
typedef struct Arguments {
  const char *model; // For `dataset`, the first file of text or ids.
  Strings inputs;    // The words after the model that are not options.
  bool help;

  Strings weights;
  bool random_weights;
  Strings definitions;
  Strings dims;
  Strings max_dims;
  Strings shapes;
  Strings fixed_inputs;
  uint64_t opset; // 0 if it is not given.
  Strings entries;
  uint64_t seed;

  const char *target;
  const char *cpu;
  const char *gemm;
  Strings archs;
  bool tf32;
  bool no_winograd;
  const char *precision;
  const char *quantize;
  const char *cc;
  uint64_t max_threads;
  uint64_t max_fan_in;
  uint64_t tile;
  const char *budget;
  bool offload;
  bool distributed;
  uint64_t min_ranks;
  Strings dials;
  Strings disabled;
  bool keep_subnormals;

  const char *output;
  const char *emit;
  const char *cached;
  bool list_inputs;
  const char *depfile;
  const char *name;
  const char *after;
  const char *format;
  bool list_passes;
  bool json;
  const char *html;
  Strings profiles;
  bool sweep;
  const char *largest;
  const char *load;
  const char *save;
  const char *log;
  uint64_t threads;
  uint64_t device;
  DatasetArguments dataset;

  Strings recipe;          // The words of the options that shape the compiled program.
  Strings forwarded;       // The words of the options that are for its executable.
  const char *cpu_option;  // One that was given and is only for the CPU.
  const char *cuda_option; // The same for CUDA.
} Arguments;

typedef enum OptionKind {
  OPTION_FLAG,
  OPTION_TEXT,
  OPTION_CHOICE, // A text that is one of those in `value`, which bars separate.
  OPTION_NUMBER,
  OPTION_LIST,        // A text that may be repeated.
  OPTION_ASSIGNMENTS, // A list whose items are NAME=VALUE.
  OPTION_FOREIGN,     // Only an executable reads it.
} OptionKind;

// The lists of Arguments that an option's words are added to, and the one target that it is for.
enum { IN_RECIPE = 1, IS_FORWARDED = 2, ONLY_CPU = 4, ONLY_CUDA = 8 };

typedef struct Option {
  const char *name;
  const char *value; // What follows it, for the help. Empty if nothing does.
  OptionKind kind;
  unsigned traits;
  size_t field; // Its offset in Arguments.
  unsigned commands;
  const char *help; // Null hides the option.
  uint64_t low;
  uint64_t high;
} Option;

// Ended by one without a name.
extern const Option all_options[];

// Whether every command that compiles takes it.
static inline bool option_is_shared(const Option *option) {
  return (option->commands & COMPILING) == COMPILING;
}

// What messages call the first word that is not an option.
const char *operand_name(CommandKind command);

// Reads the words that follow the command's name. A mistake is a usage error.
Arguments arguments_parse(Context *context, CommandKind command, const char *command_name,
                          Strings words);

// Decimal digits for a number in the range, or else a usage error that names the option.
uint64_t parse_number(Context *context, const char *option, const char *text, uint64_t low,
                      uint64_t high);

// Bytes, or a number with a unit: K, M, G, T and KiB to TiB are binary, KB to TB decimal.
int64_t parse_size(Context *context, const char *text);

#endif
