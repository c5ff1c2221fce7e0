// Calls the code generator, and writes the literals that are linked with its output.
#include "compiler/emit.h"

#include "runner/text/record.h"
#include <dlfcn.h>
#include <string.h>

const char *model_prefix(Context *context, const char *text) {
  const char *name = c_identifier(context, text);
  const char *create = string_format(context, "%s_create", name);
  bool is_taken = string_starts_with(create, "snug_") || dlsym(RTLD_DEFAULT, create);
  return is_taken ? string_format(context, "model_%s", name) : name;
}

static void write_literals(ConstantsFile *file, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    int failure =
        buffer->global ? 0 : constants_write(file, buffer->offset, buffer->data, buffer->bytes);
    if (failure != 0) {
      constants_fail(file, failure);
    }
  }
}

void program_write_literals(const Program *program, ConstantsFile *file) {
  write_literals(file, program->constants);
  write_literals(file, program->initial_values);
}

// Two empty strings say that there are no frozen weights.
static Text write_only_literals(void *program, ConstantsFile *file) {
  program_write_literals(program, file);
  return (Text){.bytes = "\0", .length = 2};
}

Package package_emit(const Session *session, const Program *program, const char *name,
                     Strings recipe, const char *weights_path) {
  Context *context = session->context;
  Text built = text_new(context);
  text_append(&built, "snug " SNUG_VERSION);
  FOR_EACH (word, recipe) {
    text_format(&built, strchr(word, ' ') ? " '%s'" : " %s", word);
  }
  TextBlock text = program->takes_text ? session->text : (TextBlock){0};
  EmitOptions options = {name, text_string(&built), weights_path ? path_name(weights_path) : NULL,
                         text.bytes ? ((const SnugTextRecord *)text.bytes)->tokenizer.offset : 0};
  return (Package){.cleanups = session->cleanups,
                   .name = name,
                   .target = program->target,
                   .files = emit_c(program, &options),
                   .nvrtc = session->nvrtc,
                   .constant_bytes = program->plan.linked_bytes,
                   .write_constants = write_only_literals,
                   .writer = (void *)program,
                   .weights_path = weights_path,
                   .text = text};
}
