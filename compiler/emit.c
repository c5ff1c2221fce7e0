// Calls the code generator, and creates the file of constants that is linked with its output.
#include "compiler/emit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

const char *model_prefix(Context *context, const char *text) {
  const char *name = c_identifier(context, text);
  const char *create = string_format(context, "%s_create", name);
  bool is_taken = string_starts_with(create, "snug_") || dlsym(RTLD_DEFAULT, create);
  return is_taken ? string_format(context, "model_%s", name) : name;
}

void package_write_constant(Context *context, const Package *package, int64_t offset,
                            const char *data, int64_t bytes) {
  int file = open(package->constants_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  int64_t done = 0;
  for (ssize_t count = 1; file >= 0 && count > 0 && done < bytes; done += count) {
    count = pwrite(file, data + done, (size_t)(bytes - done), offset + done);
  }
  if (file < 0 || close(file) != 0 || done < bytes) {
    fail_on_file(context, "write the weights to", package->constants_path);
  }
}

static void write_literals(Context *context, const Package *package, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    if (!buffer->global) {
      package_write_constant(context, package, buffer->offset, buffer->data, buffer->bytes);
    }
  }
}

Package package_emit(const Session *session, const Program *program, const char *name,
                     Strings recipe, const char *constants_path) {
  Context *context = session->context;
  Text built = text_new(context);
  text_append(&built, "snug " SNUG_VERSION);
  FOR_EACH (word, recipe) {
    text_format(&built, strchr(word, ' ') ? " '%s'" : " %s", word);
  }
  EmitOptions options = {.name = name, .built = text_string(&built)};
  Package package = {name, program->target, emit_c(program, &options), constants_path,
                     session->nvrtc};
  // The record of frozen weights follows the buffers. Two empty strings say that there are none.
  package_write_constant(context, &package, program->plan.linked_bytes, "\0", 2);
  write_literals(context, &package, program->constants);
  write_literals(context, &package, program->initial_values);
  return package;
}
