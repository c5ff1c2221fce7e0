// The life of a context: its memory, its threads and the first values of its state.
#include "runtime/core/context.h"

#include "runtime/core/host.h"
#include "runtime/core/pages.h"
#include "runtime/core/scalar.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  ALIGNMENT = 64,
  COPY_BYTES = 2 << 20, // How much of the linked initial values is resident at once.
};

// Saturates, so that a plan too large to count is refused like any other that does not fit.
static int64_t bytes_for_threads(const SnugPlanInfo *plan, int threads) {
  int64_t bytes = 0;
  bool overflows = __builtin_mul_overflow(plan->thread_bytes, threads, &bytes) ||
                   __builtin_add_overflow(bytes, plan->state_bytes, &bytes) ||
                   __builtin_add_overflow(bytes, plan->arena_bytes, &bytes);
  return overflows ? INT64_MAX : bytes;
}

int64_t snug_context_bytes(const SnugModel *model) {
  return bytes_for_threads(&model->plan, model->plan.max_threads);
}

static SnugStatus choose_threads(SnugContext *context, int wanted) {
  if (wanted < 0) {
    return snug_refuse(context, SNUG_BAD_USAGE, "the number of threads cannot be %d", wanted);
  }
  int threads = wanted > 0 ? wanted : snug_host_cores();
  context->threads =
      (int)snug_size_max(snug_size_min(threads, context->model->plan.max_threads), 1);
  return SNUG_OK;
}

static SnugStatus adopt_memory(SnugContext *context, const SnugOptions *options) {
  int64_t needed = snug_context_bytes(context->model);
  if ((uintptr_t)options->memory % ALIGNMENT != 0) {
    return snug_refuse(context, SNUG_BAD_USAGE, "the memory supplied is not aligned to %d bytes",
                       ALIGNMENT);
  }
  if (options->memory_bytes < needed) {
    return snug_refuse(context, SNUG_NO_MEMORY,
                       "the model needs %" PRId64 " bytes of memory, but %" PRId64 " were supplied",
                       needed, options->memory_bytes);
  }
  context->memory = options->memory;
  return SNUG_OK;
}

static SnugStatus reserve_memory(SnugContext *context) {
  const SnugPlanInfo *plan = &context->model->plan;
  int64_t available = snug_pages_available();
  char reason[64] = "the system refused them";
  if (context->memory_bytes > available) {
    snprintf(reason, sizeof reason, "only %" PRId64 " are available", available);
  } else {
    context->memory = snug_pages_reserve(snug_size_max(context->memory_bytes, 1));
  }
  if (context->memory == NULL) {
    return snug_refuse(context, SNUG_NO_MEMORY,
                       "not enough memory: the model needs %" PRId64 " bytes (state %" PRId64
                       ", arena %" PRId64 ", scratch %d x %" PRId64 "), but %s",
                       context->memory_bytes, plan->state_bytes, plan->arena_bytes,
                       context->threads, plan->thread_bytes, reason);
  }
  context->owns_memory = true;
  return SNUG_OK;
}

static SnugStatus take_memory(SnugContext *context, const SnugOptions *options) {
  context->memory_bytes = bytes_for_threads(&context->model->plan, context->threads);
  SnugStatus status =
      options->memory != NULL ? adopt_memory(context, options) : reserve_memory(context);
  if (status == SNUG_OK) {
    memset(context->memory, 0, (size_t)context->memory_bytes);
    snug_pages_touch(context->model->constants, context->model->plan.weight_bytes);
  }
  return status;
}

static SnugStatus allocate_tables(SnugContext *context) {
  const SnugModel *model = context->model;
  int64_t most_axes = 0;
  for (int i = 0; i < model->entry_count; i++) {
    int64_t axes = 0;
    for (int input = 0; input < model->entries[i].input_count; input++) {
      axes += model->entries[i].inputs[input].rank;
    }
    most_axes = snug_size_max(most_axes, axes);
  }
  context->call_counts = calloc((size_t)model->entry_count + 1, sizeof(uint64_t));
  context->input_shapes = calloc((size_t)most_axes + 1, sizeof(int64_t));
  if (context->call_counts == NULL || context->input_shapes == NULL) {
    return snug_refuse(context, SNUG_NO_MEMORY, "not enough memory for a context");
  }
  return SNUG_OK;
}

static SnugStatus start_threads(SnugContext *context) {
  const SnugModel *model = context->model;
  SnugPoolPlan plan = {
      .context = context,
      .threads = context->threads,
      .scratch = context->memory + model->plan.state_bytes + model->plan.arena_bytes,
      .scratch_bytes = model->plan.thread_bytes,
      .keep_subnormals = model->keep_subnormals,
  };
  int failure = snug_pool_start(&plan, &context->pool);
  if (failure != 0) {
    return snug_refuse(context, SNUG_NO_MEMORY, "cannot start %d threads: %s", context->threads,
                       strerror(failure));
  }
  return SNUG_OK;
}

// The plan counts a state once, so its linked copy must not stay resident beside it. The system
// maps a page's neighbours along with it, which is why all the initial values are dropped each
// time.
static void copy_initial_values(SnugContext *context) {
  const SnugModel *model = context->model;
  int64_t linked_bytes = model->constant_bytes - model->plan.weight_bytes;
  if (linked_bytes <= 0) {
    return;
  }
  const char *linked = model->constants + model->plan.weight_bytes;
  int64_t droppable_bytes = snug_pages_are_linked(linked, linked_bytes) ? linked_bytes : 0;
  int64_t resident = 0;
  for (int i = 0; i < model->state_count; i++) {
    const SnugStateInfo *state = &model->states[i];
    int64_t bytes = state->initial_offset < 0 ? 0 : state->tensor.bytes;
    for (int64_t done = 0; done < bytes; done += COPY_BYTES) {
      int64_t piece = snug_size_min(bytes - done, COPY_BYTES);
      memcpy(context->memory + state->offset + done,
             model->constants + state->initial_offset + done, (size_t)piece);
      resident += piece;
      if (resident >= COPY_BYTES) {
        snug_pages_drop(linked, droppable_bytes);
        resident = 0;
      }
    }
  }
  snug_pages_drop(linked, droppable_bytes);
}

SnugStatus snug_reset(SnugContext *context) {
  const SnugModel *model = context->model;
  memset(context->call_counts, 0, (size_t)model->entry_count * sizeof(uint64_t));
  context->error[0] = '\0';
  copy_initial_values(context);
  SnugCall call = {.key = snug_hash_u64(context->seed, 0)};
  SnugStatus status =
      model->initialize != NULL ? snug_execute(context, model->initialize, &call) : SNUG_OK;
  context->is_spoilt = status != SNUG_OK;
  return status;
}

static SnugStatus set_up(SnugContext *context, const SnugOptions *options) {
  if (!snug_host_runs(context->model->cpu, context->error)) {
    return SNUG_WRONG_MACHINE;
  }
  SnugStatus status = choose_threads(context, options->threads);
  status = status != SNUG_OK ? status : allocate_tables(context);
  status = status != SNUG_OK ? status : take_memory(context, options);
  status = status != SNUG_OK ? status : start_threads(context);
  if (status == SNUG_OK && context->model->start != NULL) {
    context->model->start(context->threads);
  }
  return status != SNUG_OK ? status : snug_reset(context);
}

static SnugStatus report(SnugStatus status, const char *message, char error[SNUG_ERROR_BYTES]) {
  if (error != NULL) {
    snprintf(error, SNUG_ERROR_BYTES, "%s", message);
  }
  return status;
}

SnugStatus snug_create(const SnugModel *model, const SnugOptions *options, SnugContext **context,
                       char error[SNUG_ERROR_BYTES]) {
  if (context == NULL) {
    return report(SNUG_BAD_USAGE, "the place for the context is null", error);
  }
  *context = NULL;
  if (model == NULL) {
    return report(SNUG_BAD_USAGE, "the model is null", error);
  }
  SnugContext *made = calloc(1, sizeof *made);
  if (made == NULL) {
    return report(SNUG_NO_MEMORY, "not enough memory for a context", error);
  }
  SnugOptions chosen = options != NULL ? *options : (SnugOptions){0};
  made->model = model;
  made->seed = chosen.seed;
  made->poisons = getenv("SNUG_POISON") != NULL;
  SnugStatus status = report(set_up(made, &chosen), made->error, error);
  if (status != SNUG_OK) {
    snug_destroy(made);
    return status;
  }
  *context = made;
  return SNUG_OK;
}

void snug_destroy(SnugContext *context) {
  if (context == NULL) {
    return;
  }
  if (context->pool != NULL) {
    snug_pool_stop(context->pool);
  }
  if (context->owns_memory) {
    snug_pages_release(context->memory, snug_size_max(context->memory_bytes, 1));
  }
  free(context->call_counts);
  free(context->input_shapes);
  free(context);
}

void *snug_state(SnugContext *context, const char *name, int64_t *bytes) {
  for (int i = 0; name != NULL && i < context->model->state_count; i++) {
    const SnugStateInfo *state = &context->model->states[i];
    if (strcmp(state->tensor.name, name) == 0) {
      if (bytes != NULL) {
        *bytes = state->tensor.bytes;
      }
      return context->memory + state->offset;
    }
  }
  return NULL;
}

uint64_t *snug_call_count(SnugContext *context, int entry) {
  return entry >= 0 && entry < context->model->entry_count ? &context->call_counts[entry] : NULL;
}

void snug_mark_reloaded(SnugContext *context) {
  context->is_spoilt = false;
}

const char *snug_error(const SnugContext *context) {
  return context != NULL ? context->error : "the context is null";
}

int snug_thread_count(const SnugContext *context) {
  return context->threads;
}

void snug_profile(SnugContext *context, SnugSiteCost *costs) {
  context->costs = costs;
}
