// Reads the model's whole state in pieces, since it may lie on a device or in a file: to find
// values that are not finite, and for a digest by which ranks compare theirs.
#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "io/convert.h"
#include "runner/status.h"
#include "runner/train/run.h"

typedef void (*PieceVisitor)(void *result, SnugElement element, const void *data, int64_t bytes);

static bool visit_state(SnugContext *context, const SnugTensorInfo *state, PieceVisitor visit,
                        void *result, SnugIoError *error) {
  _Alignas(8) char piece[128 * 1024];
  for (int64_t done = 0; done < state->bytes;) {
    int64_t left = state->bytes - done;
    int64_t bytes = left < (int64_t)sizeof piece ? left : (int64_t)sizeof piece;
    SnugStatus status = snug_read_state(context, state->name, done, piece, bytes);
    if (!snug_succeeded(status, snug_error(context), error)) {
      return false;
    }
    visit(result, state->element, piece, bytes);
    done += bytes;
  }
  return true;
}

static void note_finite(void *result, SnugElement element, const void *data, int64_t bytes) {
  bool finite = true;
  for (int64_t i = 0, count = bytes / snug_element_bytes(element); i < count; i++) {
    finite &= element == SNUG_F32 ? isfinite(((const float *)data)[i]) != 0
                                  : isfinite(snug_load_float(element, data, i)) != 0;
  }
  *(bool *)result &= finite;
}

static bool is_state_finite(SnugContext *context, const SnugTensorInfo *state, bool *finite,
                            SnugIoError *error) {
  *finite = true;
  return !snug_element_is_float(state->element) ||
         visit_state(context, state, note_finite, finite, error);
}

bool snug_run_exempt_infinities(SnugTrainingRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  for (int i = 0; i < model->state_count; i++) {
    bool finite = true;
    if (!is_state_finite(run->caller.context, &model->states[i].tensor, &finite, error)) {
      return false;
    }
    run->may_be_infinite[i] = run->may_be_infinite[i] || !finite;
  }
  return true;
}

bool snug_run_check_state(SnugTrainingRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  for (int i = 0; i < model->state_count; i++) {
    const SnugTensorInfo *state = &model->states[i].tensor;
    bool finite = true;
    if (!run->may_be_infinite[i] && !is_state_finite(run->caller.context, state, &finite, error)) {
      return false;
    }
    if (!finite) {
      return snug_io_fail(error, "after step %" PRIu64 ", '%s' has a value that is not finite",
                          run->record.step, state->name);
    }
  }
  return true;
}

static void add_to_digest(void *digest, SnugElement element, const void *data, int64_t bytes) {
  (void)element;
  *(uint32_t *)digest = (uint32_t)crc32(*(uint32_t *)digest, data, (unsigned)bytes);
}

bool snug_run_digest_state(const SnugTrainingRun *run, uint32_t *digest, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  bool ok = true;
  *digest = 0;
  for (int i = 0; ok && i < model->state_count; i++) {
    ok = visit_state(run->caller.context, &model->states[i].tensor, add_to_digest, digest, error);
  }
  return ok;
}
