// The life of a context: its options, its tables and its state, on any target.
#include "runtime/core/context.h"

#include "runtime/core/host.h"
#include "runtime/core/pages.h"
#include "runtime/core/scalar.h"
#include "runtime/core/weights_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COPY_BYTES = 2 << 20 }; // How much of the linked initial values is resident at once.

int64_t snug_bytes_for_threads(const SnugPlanInfo *plan, int threads) {
  int64_t bytes = 0;
  bool overflows = __builtin_mul_overflow(plan->thread_bytes, threads, &bytes) ||
                   __builtin_add_overflow(bytes, plan->state_bytes, &bytes) ||
                   __builtin_add_overflow(bytes, plan->arena_bytes, &bytes);
  return overflows ? INT64_MAX : bytes;
}

int64_t snug_context_bytes(const SnugModel *model) {
  return snug_bytes_for_threads(&model->plan, model->plan.max_threads);
}

static SnugStatus check_options(SnugContext *context, const SnugOptions *options) {
  int64_t needed = snug_context_bytes(context->model);
  int alignment = context->backend->alignment;
  if (options->threads < 0) {
    return snug_refuse(context, SNUG_BAD_USAGE, "the number of threads cannot be %d",
                       options->threads);
  }
  if ((uintptr_t)options->memory % (uintptr_t)alignment != 0) {
    return snug_refuse(context, SNUG_BAD_USAGE, "the memory supplied is not aligned to %d bytes",
                       alignment);
  }
  if (options->memory != NULL && options->memory_bytes < needed) {
    return snug_refuse(context, SNUG_NO_MEMORY,
                       "the model needs %" PRId64 " bytes of memory, but %" PRId64 " were supplied",
                       needed, options->memory_bytes);
  }
  return SNUG_OK;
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

static SnugShare bytes_of_rank(const SnugContext *context, const SnugStateInfo *state, int rank) {
  return state->units > 0 ? snug_share_of_rank(context, rank, state->units, state->tensor.bytes)
                          : (SnugShare){rank, 0, state->tensor.bytes};
}

SnugShare snug_own_bytes(const SnugContext *context, const SnugStateInfo *state) {
  return bytes_of_rank(context, state, context->ranks.own);
}

static SnugShare intersection(SnugShare part, int64_t offset, int64_t bytes) {
  int64_t start = snug_size_max(part.start, offset);
  int64_t end = snug_size_min(part.start + part.length, offset + bytes);
  return (SnugShare){part.rank, start, snug_size_max(end - start, 0)};
}

// Copies what this rank holds of a range of the state's bytes.
static SnugStatus copy_state(SnugContext *context, const SnugStateInfo *state, int64_t offset,
                             void *data, int64_t bytes, bool is_write) {
  const SnugBackend *backend = context->backend;
  SnugShare own = snug_own_bytes(context, state);
  SnugShare common = intersection(own, offset, bytes);
  if (common.length == 0) {
    return SNUG_OK;
  }
  data = (char *)data + (common.start - offset);
  bytes = common.length;
  offset = state->offset + (common.start - own.start);
  if (state->is_offloaded) {
    return backend->copy_now(context, (SnugCopy){data, offset, bytes, is_write});
  }
  return is_write ? backend->write(context, offset, data, bytes)
                  : backend->read(context, offset, data, bytes);
}

SnugStatus snug_read_own_bytes(SnugContext *context, const SnugStateInfo *state, int64_t offset,
                               void *data, int64_t bytes) {
  return copy_state(context, state, offset, data, bytes, false);
}

// Completes a range of a divided state, of which each rank has read what it holds. If any could
// not, all fail.
static SnugStatus gather_state(SnugContext *context, const SnugStateInfo *state, int64_t offset,
                               char *data, int64_t bytes, SnugStatus status) {
  const SnugExchange *exchange = context->model->exchange;
  int64_t worst = status;
  exchange->agree(&worst, 1);
  if (worst != SNUG_OK) {
    return status != SNUG_OK ? status
                             : snug_refuse(context, (SnugStatus)worst,
                                           "another rank cannot read its part of the state '%s'",
                                           state->tensor.name);
  }
  for (int rank = 0; rank < context->ranks.count; rank++) {
    SnugShare common = intersection(bytes_of_rank(context, state, rank), offset, bytes);
    if (common.length > 0) {
      exchange->broadcast(data + (common.start - offset), common.length, rank);
    }
  }
  return SNUG_OK;
}

// The plan counts a state once, so its linked copy must not stay resident beside it. The system
// maps a page's neighbours along with it, which is why all the initial values are dropped each
// time.
static SnugStatus copy_initial_values(SnugContext *context) {
  const SnugModel *model = context->model;
  int64_t linked_bytes = model->constant_bytes - model->plan.weight_bytes;
  if (linked_bytes <= 0) {
    return SNUG_OK;
  }
  const char *linked = context->constants + model->plan.weight_bytes;
  int64_t droppable_bytes = snug_pages_are_linked(linked, linked_bytes) ? linked_bytes : 0;
  int64_t resident = 0;
  SnugStatus status = SNUG_OK;
  for (int i = 0; i < model->state_count; i++) {
    const SnugStateInfo *state = &model->states[i];
    int64_t bytes = state->initial_offset < 0 ? 0 : state->tensor.bytes;
    for (int64_t done = 0; status == SNUG_OK && done < bytes; done += COPY_BYTES) {
      int64_t piece = snug_size_min(bytes - done, COPY_BYTES);
      status = copy_state(context, state, done,
                          (char *)context->constants + state->initial_offset + done, piece, true);
      resident += piece;
      if (resident >= COPY_BYTES) {
        snug_pages_drop(linked, droppable_bytes);
        resident = 0;
      }
    }
  }
  snug_pages_drop(linked, droppable_bytes);
  return status;
}

SNUG_COLD SnugStatus snug_reset(SnugContext *context) {
  const SnugModel *model = context->model;
  memset(context->call_counts, 0, (size_t)model->entry_count * sizeof(uint64_t));
  context->error[0] = '\0';
  context->defers_checks = false;
  SnugStatus status = copy_initial_values(context);
  if (status == SNUG_OK && model->initialize != NULL) {
    SnugRequest request = {.routine = model->initialize,
                           .call.key = snug_hash_u64(context->seed, 0)};
    status = snug_execute(context, &request);
  }
  context->is_spoilt = status != SNUG_OK;
  return status;
}

static SnugStatus join_ranks(SnugContext *context) {
  const SnugModel *model = context->model;
  SnugRanks *ranks = &context->ranks;
  *ranks = (SnugRanks){.count = 1, .core_sharers = 1};
  SnugStatus status = model->exchange ? model->exchange->join(ranks, context->error) : SNUG_OK;
  if (status == SNUG_OK && ranks->count < model->fewest_ranks) {
    return snug_refuse(context, SNUG_BAD_USAGE,
                       "the model's memory is planned for at least %d ranks, but the job has %d",
                       model->fewest_ranks, ranks->count);
  }
  return status;
}

static SnugStatus find_constants(SnugContext *context) {
  SnugWeightsFile *file = context->model->weights_file;
  context->constants = context->model->constants;
  return file != NULL ? snug_weights_open(file, &context->constants, context->error) : SNUG_OK;
}

static SnugStatus set_up(SnugContext *context, const SnugOptions *options) {
  SnugStatus status = check_options(context, options);
  status = status != SNUG_OK ? status : allocate_tables(context);
  status = status != SNUG_OK ? status : join_ranks(context);
  status = status != SNUG_OK ? status : find_constants(context);
  status = status != SNUG_OK ? status : context->backend->start(context, options);
  if (status == SNUG_OK && context->model->exchange != NULL) {
    status = context->model->exchange->start(context);
  }
  return status != SNUG_OK ? status : snug_reset(context);
}

static SnugStatus report(SnugStatus status, const char *message, char error[SNUG_ERROR_BYTES]) {
  if (error != NULL) {
    snprintf(error, SNUG_ERROR_BYTES, "%s", message);
  }
  return status;
}

SNUG_COLD SnugStatus snug_create(const SnugModel *model, const SnugOptions *options,
                                 SnugContext **context, char error[SNUG_ERROR_BYTES]) {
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
  made->backend = snug_backend_of(model);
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

SNUG_COLD void snug_destroy(SnugContext *context) {
  if (context == NULL) {
    return;
  }
  if (context->model->exchange != NULL) {
    context->model->exchange->stop(context);
  }
  context->backend->stop(context);
  if (context->model->weights_file != NULL && context->constants != NULL) {
    snug_weights_close(context->model->weights_file);
  }
  free(context->call_counts);
  free(context->input_shapes);
  free(context);
}

// States are mostly visited in order, so the search begins where the last one ended.
static const SnugStateInfo *find_state(SnugContext *context, const char *name) {
  const SnugModel *model = context->model;
  int first = atomic_load_explicit(&context->last_found_state, memory_order_relaxed);
  for (int i = 0; name != NULL && i < model->state_count; i++) {
    int at = (first + i) % model->state_count;
    if (strcmp(model->states[at].tensor.name, name) == 0) {
      atomic_store_explicit(&context->last_found_state, at, memory_order_relaxed);
      return &model->states[at];
    }
  }
  return NULL;
}

void *snug_state(SnugContext *context, const char *name, int64_t *bytes) {
  const SnugStateInfo *state = find_state(context, name);
  if (state != NULL && bytes != NULL) {
    *bytes = state->tensor.bytes;
  }
  bool is_in_memory = state != NULL && !state->is_offloaded && state->units == 0;
  return is_in_memory ? context->memory + state->offset : NULL;
}

static SnugStatus copy_part(SnugContext *context, const char *name, int64_t offset, void *data,
                            int64_t bytes, bool is_write) {
  const SnugStateInfo *state = find_state(context, name);
  context->error[0] = '\0';
  if (state == NULL) {
    return snug_refuse(context, SNUG_BAD_USAGE, "there is no state '%s'", name != NULL ? name : "");
  }
  if (offset < 0 || bytes < 0 || bytes > state->tensor.bytes - offset) {
    return snug_refuse(context, SNUG_BAD_USAGE,
                       "the state '%s' has %" PRId64 " bytes, not %" PRId64 " from offset %" PRId64,
                       name, state->tensor.bytes, bytes, offset);
  }
  if (data == NULL && bytes > 0) {
    return snug_refuse(context, SNUG_BAD_USAGE, "the data for the state '%s' is null", name);
  }
  SnugStatus status = copy_state(context, state, offset, data, bytes, is_write);
  return is_write || state->units == 0 ? status
                                       : gather_state(context, state, offset, data, bytes, status);
}

SnugStatus snug_read_state(SnugContext *context, const char *name, int64_t offset, void *data,
                           int64_t bytes) {
  return copy_part(context, name, offset, data, bytes, false);
}

SnugStatus snug_write_state(SnugContext *context, const char *name, int64_t offset,
                            const void *data, int64_t bytes) {
  return copy_part(context, name, offset, (void *)data, bytes, true);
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

SnugTraffic snug_traffic(const SnugContext *context) {
  return context->traffic;
}

SnugStatus snug_require_device(SnugContext *context, const char *function) {
  if (!snug_is_for_device(context->model)) {
    return snug_refuse(context, SNUG_BAD_USAGE,
                       "%s needs a model compiled with --target cuda, but this one is for the CPU",
                       function);
  }
  return SNUG_OK;
}

SnugStatus snug_device_info(SnugContext *context, SnugDeviceInfo *info) {
  SnugStatus status = snug_require_device(context, __func__);
  return status != SNUG_OK ? status : context->backend->describe_device(context, info);
}

SnugStatus snug_time_device(SnugContext *context, SnugDeviceTimes *times) {
  context->times = times;
  return snug_require_device(context, __func__);
}
