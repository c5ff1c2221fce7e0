// Fills the file of constants weight by weight, so that the compiler holds few of them at a time.
//
// A global is either supplied from outside or computed by its initializer, which may read other
// globals that the program itself does not hold. Each is made after those that it reads, written
// out at once, and freed after its last reader.
#include "compiler/constants.h"

#include <stdlib.h>

#include "compiler/prepare.h"
#include "support/sizes.h"

typedef struct PendingGlobal {
  Global *global;
  Vector(struct PendingGlobal *) reads;
  Buffers buffers;  // Where the program holds it, if anywhere.
  int reader_count; // Those that have not been made yet.
  int entry;        // Of the library that computes it.
  int64_t bytes;
  void *data;
} PendingGlobal;

typedef struct ConstantWriter {
  Session *session;
  Context *context;
  const Module *module;
  const Program *program;
  ConstantsFile *file;
  Map by_name;
  Vector(PendingGlobal *) order; // Each follows those that it reads.
  Globals computed;
  const Library *library;
} ConstantWriter;

static void release_writer(void *resource) {
  const ConstantWriter *writer = resource;
  FOR_EACH (pending, writer->order) {
    free(pending->data);
  }
}

static PendingGlobal *require(ConstantWriter *writer, Global *global) {
  Context *context = writer->context;
  PendingGlobal *pending = map_get_string(&writer->by_name, global->name);
  if (pending) {
    return pending;
  }
  pending = NEW(context, PendingGlobal);
  pending->global = global;
  const Dim *count = layout_count(writer->module->dims, global->layout, global->type.shape);
  pending->bytes = size_multiply(count->constant, snug_element_bytes(global->type.element));
  if (!global->is_supplied) {
    Globals reads = function_reads(context, global->initializer);
    FOR_EACH (read, reads) {
      PUSH(context, pending->reads, require(writer, read));
      LAST(pending->reads)->reader_count++;
    }
    pending->entry = writer->computed.count;
    PUSH(context, writer->computed, global);
  }
  map_put_string(context, &writer->by_name, global->name, pending);
  PUSH(context, writer->order, pending);
  return pending;
}

static void add_buffers(ConstantWriter *writer, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    if (buffer->global) {
      PendingGlobal *pending = require(writer, (Global *)buffer->global);
      PUSH(writer->context, pending->buffers, buffer);
    }
  }
}

static void compute(const ConstantWriter *writer, const PendingGlobal *pending) {
  const void **inputs = NEW_ARRAY(writer->context, const void *, pending->reads.count);
  for (int i = 0; i < pending->reads.count; i++) {
    inputs[i] = pending->reads.items[i]->data;
  }
  const Library *library = writer->library;
  if (library->call(library->context, pending->entry, NULL, inputs, &pending->data, NULL) !=
      SNUG_OK) {
    fail_at(writer->context, pending->global->location, "cannot compute '%s': %s",
            pending->global->name, library->error(library->context));
  }
}

static void free_if_unread(PendingGlobal *pending) {
  if (pending->reader_count == 0) {
    free(pending->data);
    pending->data = NULL;
  }
}

static void make(const ConstantWriter *writer, PendingGlobal *pending) {
  const Global *global = pending->global;
  pending->data = calloc((size_t)pending->bytes + 1, 1);
  if (!pending->data) {
    fail_with(writer->context, STATUS_DOES_NOT_FIT, "there is no memory for the %s of '%s'",
              string_of_bytes(writer->context, pending->bytes), global->name);
  }
  if (global->is_supplied) {
    weights_read(writer->session->weights, global, pending->data);
  } else {
    compute(writer, pending);
  }
  frozen_take(writer->session->frozen, global, pending->data);
  FOR_EACH (buffer, pending->buffers) {
    if (pending->bytes > buffer->bytes) {
      fail_internal(writer->context, "the constant '%s' is larger than its buffer", buffer->name);
    }
    int failure = constants_write(writer->file, buffer->offset, pending->data, pending->bytes);
    if (failure != 0) {
      constants_fail(writer->file, failure);
    }
  }
  FOR_EACH (read, pending->reads) {
    read->reader_count--;
    free_if_unread(read);
  }
  free_if_unread(pending);
}

static ConstantWriter *writer_new(Session *session, const Module *module) {
  ConstantWriter *writer = NEW(session->context, ConstantWriter);
  *writer = (ConstantWriter){.session = session, .context = session->context, .module = module};
  cleanups_add(session->cleanups, release_writer, writer);
  return writer;
}

// Makes what is on the list, and the weights that `is_wanted` picks.
static void make_all(ConstantWriter *writer, bool (*is_wanted)(const Frozen *, const Global *)) {
  Session *session = writer->session;
  FOR_EACH (global, writer->module->globals) {
    if (is_wanted(session->frozen, global)) {
      require(writer, global);
    }
  }
  if (writer->computed.count > 0) {
    writer->library = prepare_compile(session, writer->module, writer->computed);
  }
  FOR_EACH (pending, writer->order) {
    make(writer, pending);
  }
  frozen_check(session->frozen);
}

static Text write_constants(void *data, ConstantsFile *file) {
  ConstantWriter *writer = data;
  const Program *program = writer->program;
  writer->file = file;
  context_progress(writer->context, "writing the constants");
  program_write_literals(program, file);
  add_buffers(writer, program->constants);
  add_buffers(writer, program->initial_values);
  make_all(writer, frozen_is_wanted);
  context_progress(writer->context, NULL);
  return frozen_record(writer->session->frozen, program->module);
}

Package session_package(Session *session, const Program *program, const char *name, Strings recipe,
                        const char *weights_path) {
  ConstantWriter *writer = writer_new(session, program->module);
  writer->program = program;
  context_progress(session->context, "writing the code");
  Package package = package_emit(session, program, name, recipe, weights_path);
  context_progress(session->context, NULL);
  package.write_constants = write_constants;
  package.writer = writer;
  return package;
}

void constants_check_frozen(Session *session) {
  make_all(writer_new(session, session->model.module), frozen_is_checked);
}
