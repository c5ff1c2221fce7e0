// `snug import`: writes the source that an ONNX model is compiled from, and its weights beside it.
// The source is not evaluated, so that one that Snug refuses can be mended by hand.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/onnx.h"
#include "codegen/toolchain/output.h"
#include "runtime/io/writer.h"

// Holds one weight at a time.
typedef struct Fetcher {
  Session *session;
  const SnugTensor *tensor;
  char *data;
  bool has_failed; // The context has the message.
} Fetcher;

static void read_weight(void *owner) {
  Fetcher *fetcher = owner;
  onnx_read_weight(fetcher->session->onnx, fetcher->tensor->name, fetcher->data);
}

// A failure must not jump over the writer, which has a file to close.
static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  (void)bytes;
  Fetcher *fetcher = owner;
  if (offset == 0) {
    free(fetcher->data);
    fetcher->tensor = tensor;
    fetcher->data = malloc((size_t)snug_shape_bytes(&tensor->shape, tensor->element));
    fetcher->has_failed =
        fetcher->data && !context_try(fetcher->session->context, read_weight, fetcher);
  }
  if (!fetcher->data || fetcher->has_failed) {
    snug_io_no_memory(error);
    return NULL;
  }
  return fetcher->data + offset;
}

static void write_weights(Session *session, const char *path) {
  OnnxWeights weights = onnx_weights(session->onnx);
  Fetcher fetcher = {.session = session};
  SnugContents contents = {weights.items, weights.count, .fetch = fetch, .owner = &fetcher};
  SnugIoError error;
  bool is_written = snug_file_write(path, SNUG_SAFETENSORS, &contents, &error);
  free(fetcher.data);
  if (fetcher.has_failed) {
    context_rethrow(session->context);
  }
  if (!is_written) {
    fail_with_io(session->context, &error);
  }
}

void command_import(Session *session) {
  Context *context = session->context;
  const char *path = session->arguments.output;
  if (!path || !string_ends_with(path, ".snug")) {
    fail_with(context, STATUS_BAD_USAGE, "'snug import' needs an output: -o MODEL.snug");
  }
  const char *weights_path =
      string_format(context, "%.*s.safetensors", (int)(strlen(path) - strlen(".snug")), path);
  OnnxOptions options = {.dims = session_dims(session), .guesses_bounds = true};
  const Source *source = session_translate(session, &options);
  session_locate_weights(session);
  Output text = output_begin(session->cleanups, path, false, session->data_files);
  Output weights = output_begin(session->cleanups, weights_path, false, session->data_files);
  file_write(context, text.draft, source->text, source->length);
  write_weights(session, weights.draft);
  output_finish(&weights);
  output_finish(&text);
}
