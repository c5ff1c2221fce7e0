// One run of a command, and the steps that the commands share: loading, planning and emitting.
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/arguments.h"
#include "cli/frozen.h"
#include "codegen/toolchain/output.h"
#include "codegen/toolchain/package.h"
#include "frontend/frontend.h"
#include "passes/pipeline.h"

typedef struct Session {
  Context *context;
  Cleanups *cleanups;
  const char *command;
  Arguments arguments;

  // Set by `session_load`.
  struct timespec started; // Before any file was opened.
  PipelineOptions pipeline;
  Model model;
  OnnxModel *onnx; // Null unless the model is an ONNX file.
  Checkpoint *checkpoint;
  Weights *weights;
  Frozen *frozen;
  Strings data_files; // The weights and the fixed inputs.
  bool is_quiet;      // The notes on its options have been given.

  const char *plan_notes; // Set by `session_plan`, which has printed them.

  // Found when they are first needed.
  Compiler *compiler;
  const Nvrtc *nvrtc;
} Session;

// Checks the options, reads the model and matches its weights. Unless `needs_values`, weights may
// be left out.
void session_load(Session *session, bool needs_values);

// What --max-dim and --dim say.
DimSettings session_dims(const Session *session);

// Every file that has been read.
Strings session_input_files(const Session *session);

// What no output may replace: those, and the other files that the model or the options name.
Strings session_spared_files(const Session *session);

// Claims those files, for the command to add its outputs.
Claims *session_claims(const Session *session);

// The compiler that the user chose, which makes code for the target. For CUDA, this also loads
// NVRTC.
const Compiler *session_compiler(Session *session);

// The C compiler alone, whatever it makes code for.
const Compiler *session_any_compiler(Session *session);

// Runs the whole pipeline. A budget that is not met is a failure.
Program *session_plan(Session *session, const PipelineOptions *options);

// Emits the program, and writes its constants to a new file. `recipe` is how it says it was built.
Package session_package(Session *session, const Program *program, const char *name, Strings recipe,
                        const char *constants_path);

// A prefix for a model's C names that resembles the text, and is not the runtime's or the system's.
const char *model_prefix(Context *context, const char *text);

#endif
