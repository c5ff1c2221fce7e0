// Decides how each constant is made, and in which order.
//
// A global is either supplied from outside or computed by its initializer, which may read other
// globals that the program itself does not hold. Most go from their file to their place piece by
// piece, and all those are one list of tasks. One that has to be whole in memory is made before its
// readers, and freed after the last of them.
#include "compiler/constants/constants.h"

#include <stdlib.h>

#include "compiler/constants/tasks.h"
#include "support/sizes.h"

enum { MOST_HELD_BYTES = 32 << 20 }; // Beyond this, tasks are run so that values can be freed.

typedef struct ConstantWriter {
  Session *session;
  Context *context;
  const Module *module;
  const Program *program;
  Map by_name;
  Vector(PendingGlobal *) order; // Each follows those that it reads.
  Preparation preparation;
  TaskList *tasks;
  int made_count; // Of `order`. The next ones up to `listed_count` are among the tasks.
  int listed_count;
  int64_t held_bytes; // By those.
} ConstantWriter;

static void release_writer(void *resource) {
  const ConstantWriter *writer = resource;
  FOR_EACH (pending, writer->order) {
    free(pending->data);
  }
}

static void plan_pieces(ConstantWriter *writer, PendingGlobal *pending) {
  Preparation *preparation = &writer->preparation;
  const Global *global = pending->global;
  Cut cut = pending->cut = cut_choose(preparation->module, global);
  int64_t last = (cut.extent - 1) % cut.step + 1;
  pending->makers[0] = preparation_add(preparation, global, cut, cut.step);
  pending->makers[1] =
      last == cut.step ? pending->makers[0] : preparation_add(preparation, global, cut, last);
  Type piece = cut_type(cut, global->initializer->body->results.items[0], cut.step);
  pending->piece_bytes = layout_bytes(writer->module->dims, global->layout, piece);
}

static PendingGlobal *require(ConstantWriter *writer, Global *global) {
  Context *context = writer->context;
  PendingGlobal *pending = map_get_string(&writer->by_name, global->name);
  if (pending) {
    return pending;
  }
  pending = NEW(context, PendingGlobal);
  pending->global = global;
  pending->bytes = layout_bytes(writer->module->dims, global->layout, global->type);
  if (!global->is_supplied) {
    pending->read_values = initializer_reads(context, global);
    FOR_EACH (value, pending->read_values) {
      PUSH(context, pending->reads, require(writer, value->node->attributes->global));
      LAST(pending->reads)->reader_count++;
    }
    plan_pieces(writer, pending);
  }
  map_put_string(context, &writer->by_name, global->name, pending);
  PUSH(context, writer->order, pending);
  return pending;
}

static void add_buffers(ConstantWriter *writer, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    PendingGlobal *pending = buffer->global ? require(writer, (Global *)buffer->global) : NULL;
    if (pending && pending->bytes > buffer->bytes) {
      fail_internal(writer->context, "the constant '%s' is larger than its buffer", buffer->name);
    }
    if (pending) {
      PUSH(writer->context, pending->buffers, buffer);
    }
  }
}

static void free_if_unread(PendingGlobal *pending) {
  if (pending->reader_count == 0) {
    free(pending->data);
    pending->data = NULL;
  }
}

static void run_listed(ConstantWriter *writer) {
  tasks_run(writer->tasks);
  for (; writer->made_count < writer->listed_count; writer->made_count++) {
    PendingGlobal *pending = writer->order.items[writer->made_count];
    pending->is_made = true;
    if (pending->data) {
      frozen_take(writer->session->frozen, pending->global, pending->data);
    }
    FOR_EACH (read, pending->reads) {
      read->reader_count--;
      free_if_unread(read);
    }
    free_if_unread(pending);
  }
  writer->held_bytes = 0;
}

static bool must_be_held(const Session *session, const PendingGlobal *pending) {
  const Global *global = pending->global;
  return frozen_needs_value(session->frozen, global) ||
         (global->is_supplied ? !weights_can_seek(session->weights, global)
                              : pending->reader_count > 0);
}

static void hold(ConstantWriter *writer, PendingGlobal *pending) {
  const Global *global = pending->global;
  if (writer->held_bytes + pending->bytes > MOST_HELD_BYTES) {
    run_listed(writer);
  }
  pending->data = calloc((size_t)pending->bytes + 1, 1);
  if (!pending->data) {
    fail_with(writer->context, STATUS_DOES_NOT_FIT, "there is no memory for the %s of '%s'",
              string_of_bytes(writer->context, pending->bytes), global->name);
  }
  writer->held_bytes += pending->bytes;
  if (global->is_supplied) {
    weights_read(writer->session->weights, global, pending->data);
  }
}

static void list_next(ConstantWriter *writer, PendingGlobal *pending) {
  FOR_EACH (read, pending->reads) {
    if (!read->global->is_supplied && !read->is_made) {
      run_listed(writer);
    }
  }
  if (must_be_held(writer->session, pending)) {
    hold(writer, pending);
  }
  tasks_add(writer->tasks, pending);
  writer->listed_count++;
}

static ConstantWriter *writer_new(Session *session, const Module *module) {
  ConstantWriter *writer = NEW(session->context, ConstantWriter);
  *writer = (ConstantWriter){.session = session,
                             .context = session->context,
                             .module = module,
                             .preparation = preparation_new(module)};
  cleanups_add(session->cleanups, release_writer, writer);
  return writer;
}

// Makes what is on the list, and the weights that `is_wanted` picks.
static void make_all(ConstantWriter *writer, ConstantsFile *file,
                     bool (*is_wanted)(const Frozen *, const Global *)) {
  Session *session = writer->session;
  FOR_EACH (global, writer->module->globals) {
    if (is_wanted(session->frozen, global)) {
      require(writer, global);
    }
  }
  const Library *library = writer->preparation.module->functions.count > 0
                               ? preparation_compile(session, &writer->preparation)
                               : NULL;
  writer->tasks = tasks_new(session, library, writer->preparation.port_bytes, file);
  context_progress(writer->context, "writing the constants");
  FOR_EACH (pending, writer->order) {
    list_next(writer, pending);
  }
  run_listed(writer);
  context_progress(writer->context, NULL);
  frozen_check(session->frozen);
}

static Text write_constants(void *data, ConstantsFile *file) {
  ConstantWriter *writer = data;
  const Program *program = writer->program;
  program_write_literals(program, file);
  add_buffers(writer, program->constants);
  add_buffers(writer, program->initial_values);
  make_all(writer, file, frozen_is_wanted);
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
  make_all(writer_new(session, session->model.module), NULL, frozen_is_checked);
}
