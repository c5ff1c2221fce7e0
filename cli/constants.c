// Fills the file of constants weight by weight, so that the compiler holds few of them at a time.
//
// A constant is a literal, a supplied global, or a global with an initializer, which may read other
// globals that the program itself does not hold. Each is made after those that it reads, written
// out at once, and freed after its last reader.
#include "cli/constants.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/prepare.h"
#include "support/sizes.h"

typedef struct Ingredient {
  Global *global;
  Vector(struct Ingredient *) reads;
  Buffers buffers;  // Where the program holds it, if anywhere.
  int reader_count; // Those that have not been made yet.
  int entry;        // Of the library that computes it.
  int64_t bytes;
  void *data;
} Ingredient;

typedef struct Writer {
  Session *session;
  Context *context;
  const Module *module;
  const char *path;
  int file;
  Map ingredients;            // By the global's name.
  Vector(Ingredient *) order; // Each follows those that it reads.
  Globals computed;
  const Library *library;
} Writer;

static void release_writer(void *resource) {
  const Writer *writer = resource;
  if (writer->file >= 0) {
    close(writer->file);
  }
  FOR_EACH (ingredient, writer->order) {
    free(ingredient->data);
  }
}

static void write_at(const Writer *writer, const Buffer *buffer, const char *data, int64_t bytes) {
  if (bytes > buffer->bytes) {
    fail_internal(writer->context, "the constant '%s' is larger than its buffer", buffer->name);
  }
  for (int64_t done = 0; done < bytes;) {
    ssize_t count =
        pwrite(writer->file, data + done, (size_t)(bytes - done), buffer->offset + done);
    if (count <= 0) {
      fail_on_file(writer->context, "write the weights to", writer->path);
    }
    done += count;
  }
}

static Ingredient *require(Writer *writer, Global *global) {
  Context *context = writer->context;
  Ingredient *ingredient = map_get_string(&writer->ingredients, global->name);
  if (ingredient) {
    return ingredient;
  }
  ingredient = NEW(context, Ingredient);
  ingredient->global = global;
  const Dim *count = layout_count(writer->module->dims, global->layout, global->type.shape);
  ingredient->bytes = size_multiply(count->constant, snug_element_bytes(global->type.element));
  if (!global->is_supplied) {
    Globals reads = function_reads(context, global->initializer);
    FOR_EACH (read, reads) {
      PUSH(context, ingredient->reads, require(writer, read));
      LAST(ingredient->reads)->reader_count++;
    }
    ingredient->entry = writer->computed.count;
    PUSH(context, writer->computed, global);
  }
  map_put_string(context, &writer->ingredients, global->name, ingredient);
  PUSH(context, writer->order, ingredient);
  return ingredient;
}

// Literals are written now, and globals put on the list.
static void add_buffers(Writer *writer, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    if (buffer->global) {
      Ingredient *ingredient = require(writer, (Global *)buffer->global);
      PUSH(writer->context, ingredient->buffers, buffer);
    } else {
      write_at(writer, buffer, buffer->data, buffer->bytes);
    }
  }
}

static void compute(const Writer *writer, const Ingredient *ingredient) {
  const void **inputs = NEW_ARRAY(writer->context, const void *, ingredient->reads.count);
  for (int i = 0; i < ingredient->reads.count; i++) {
    inputs[i] = ingredient->reads.items[i]->data;
  }
  const Library *library = writer->library;
  if (library->call(library->context, ingredient->entry, NULL, inputs, &ingredient->data, NULL) !=
      SNUG_OK) {
    fail_at(writer->context, ingredient->global->location, "cannot compute '%s': %s",
            ingredient->global->name, library->error(library->context));
  }
}

static void free_if_unread(Ingredient *ingredient) {
  if (ingredient->reader_count == 0) {
    free(ingredient->data);
    ingredient->data = NULL;
  }
}

static void make(const Writer *writer, Ingredient *ingredient) {
  const Global *global = ingredient->global;
  ingredient->data = calloc((size_t)ingredient->bytes + 1, 1);
  if (!ingredient->data) {
    fail_with(writer->context, STATUS_DOES_NOT_FIT, "there is no memory for the %s of '%s'",
              string_of_bytes(writer->context, ingredient->bytes), global->name);
  }
  if (global->is_supplied) {
    weights_read(writer->session->weights, global, ingredient->data);
  } else {
    compute(writer, ingredient);
  }
  frozen_take(writer->session->frozen, global, ingredient->data);
  FOR_EACH (buffer, ingredient->buffers) {
    write_at(writer, buffer, ingredient->data, ingredient->bytes);
  }
  FOR_EACH (read, ingredient->reads) {
    read->reader_count--;
    free_if_unread(read);
  }
  free_if_unread(ingredient);
}

static Writer *writer_new(Session *session, const Module *module) {
  Writer *writer = NEW(session->context, Writer);
  *writer = (Writer){.session = session, .context = session->context, .module = module, .file = -1};
  cleanups_add(session->cleanups, release_writer, writer);
  return writer;
}

// Makes what is on the list, and the weights that `is_wanted` picks.
static void make_all(Writer *writer, bool (*is_wanted)(const Frozen *, const Global *)) {
  Session *session = writer->session;
  FOR_EACH (global, writer->module->globals) {
    if (is_wanted(session->frozen, global)) {
      require(writer, global);
    }
  }
  if (writer->computed.count > 0) {
    writer->library = prepare_compile(session, writer->module, writer->computed);
  }
  FOR_EACH (ingredient, writer->order) {
    make(writer, ingredient);
  }
  frozen_check(session->frozen);
}

void constants_write(Session *session, const Program *program, const char *path) {
  Writer *writer = writer_new(session, program->module);
  writer->path = path;
  writer->file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (writer->file < 0 || ftruncate(writer->file, program->plan.linked_bytes) != 0) {
    fail_on_file(session->context, "write the weights to", path);
  }
  add_buffers(writer, program->constants);
  add_buffers(writer, program->initial_values);
  make_all(writer, frozen_is_wanted);
  Text record = frozen_record(session->frozen, program->module);
  Buffer place = {.offset = program->plan.linked_bytes, .bytes = (int64_t)record.length};
  write_at(writer, &place, record.bytes, place.bytes);
}

void constants_check_frozen(Session *session) {
  make_all(writer_new(session, session->model.module), frozen_is_checked);
}
