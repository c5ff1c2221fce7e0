// Parses the command line, runs the command, and turns its failure into a message and a status.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/runner.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "runner/commands.h"
#include "runner/ranks.h"
#include "runtime/core/backend.h"
#include "runtime/core/weights_file.h"

// Notes the options that have no effect. Under `snug run`, which --compiled-from gives away, the
// compiler has already done so for --seed.
static void note_idle_options(const SnugModel *model, const SnugArguments *arguments) {
  if (arguments->command == SNUG_EXECUTABLE_RUN && arguments->seed != 0 && model->ignores_seed &&
      arguments->sources.count == 0) {
    fputs("note: --seed has no effect: the program draws no random numbers as it runs\n", stderr);
  }
  if (arguments->offload_folder != NULL &&
      (model->plan.offloaded_bytes == 0 || snug_is_for_device(model))) {
    fputs("note: --offload-dir has no effect: the program keeps nothing in a file\n", stderr);
  }
}

static bool dispatch(const SnugModel *model, SnugArguments *arguments, SnugIoError *error) {
  if (arguments->cuda_option != NULL && !snug_is_for_device(model)) {
    return snug_io_misuse(error, "%s chooses a GPU, but the model was compiled for the CPU",
                          arguments->cuda_option);
  }
  if (arguments->command == SNUG_EXECUTABLE_INFO) {
    return snug_command_info(model, arguments, error);
  }
  if (!snug_join_ranks(model, arguments, error)) {
    return false;
  }
  if (arguments->rank == 0) {
    note_idle_options(model, arguments);
  }
  return snug_run_command(model, arguments, error);
}

static bool finish_output(SnugIoError *error) {
  if (fflush(stdout) != 0) {
    return snug_io_fail(error, "cannot write to standard output: %s", strerror(errno));
  }
  return ferror(stdout) == 0 || snug_io_fail(error, "cannot write to standard output");
}

static int exit_status(SnugStatus status) {
  switch (status) {
  case SNUG_OK:
    return 0;
  case SNUG_BAD_DATA:
  case SNUG_WRONG_MACHINE:
  case SNUG_DEVICE_ERROR:
  case SNUG_FILE_ERROR:
    break;
  case SNUG_BAD_USAGE:
    return 2;
  case SNUG_NO_MEMORY:
    return 3;
  }
  return 1;
}

int snug_runner_main(const SnugModel *model, int argc, char **argv) {
  // A limit on file size should fail the write, which cleans up, and not end the process.
  signal(SIGXFSZ, SIG_IGN);
  SnugArguments arguments;
  SnugIoError error = {0};
  const char *program = argc > 0 ? argv[0] : "model";
  SnugWords words = {(const char **)argv + 1, argc - 1, 0};
  bool parsed = snug_parse_command(program, words, &arguments, &error);
  char weights_file[SNUG_WEIGHTS_PATH_BYTES];
  if (model->weights_file != NULL) {
    snug_weights_locate(model->weights_file, weights_file);
    arguments.weights_file = weights_file;
  }
  if (parsed && arguments.help) {
    snug_print_help(model, program, arguments.command);
  }
  bool ok =
      parsed && (arguments.help || dispatch(model, &arguments, &error)) && finish_output(&error);
  if (!ok && arguments.rank_count > 1) {
    snug_fail_ranks(model, &arguments, error.message, exit_status(error.status));
  } else if (!ok) {
    fprintf(stderr, "error: %s\n", error.message);
  }
  if (!parsed) {
    fprintf(stderr, "Try '%s --help'.\n", program);
  }
  snug_free_arguments(&arguments);
  return ok ? 0 : exit_status(error.status);
}
