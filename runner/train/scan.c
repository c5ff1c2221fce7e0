// Reads a rank's state in pieces, since it may lie on a device or in a file: to find
// values that are not finite, and for a digest by which ranks compare theirs.
#include <inttypes.h>
#include <string.h>

#include "io/crc.h"
#include "runner/ranks.h"
#include "runner/status.h"
#include "runner/train/run.h"
#include "runtime/core/context.h"

typedef void (*PieceVisitor)(void *result, SnugElement element, const void *data, int64_t bytes);

static bool visit_state(SnugContext *context, const SnugStateInfo *state, PieceVisitor visit,
                        void *result, SnugIoError *error) {
  _Alignas(8) char piece[128 * 1024];
  SnugShare own = snug_own_bytes(context, state);
  for (int64_t done = 0; done < own.length;) {
    int64_t left = own.length - done;
    int64_t bytes = left < (int64_t)sizeof piece ? left : (int64_t)sizeof piece;
    SnugStatus status = snug_read_own_bytes(context, state, own.start + done, piece, bytes);
    if (!snug_succeeded(status, snug_error(context), error)) {
      return false;
    }
    visit(result, state->tensor.element, piece, bytes);
    done += bytes;
  }
  return true;
}

// A float is finite unless its exponent is all ones, and only then does adding 1 to that carry into
// the sign. So a word's floats are tested at once.
static void note_finite(void *result, SnugElement element, const void *data, int64_t bytes) {
  static const uint64_t exponents[SNUG_ELEMENT_COUNT] = {[SNUG_F64] = 0x7FF0000000000000,
                                                         [SNUG_F32] = 0x7F8000007F800000,
                                                         [SNUG_F16] = 0x7C007C007C007C00,
                                                         [SNUG_BF16] = 0x7F807F807F807F80};
  uint64_t mask = exponents[element];
  uint64_t ones = mask & ~(mask << 1);
  uint64_t sums = 0;
  int64_t whole = bytes - bytes % (int64_t)sizeof sums;
  for (int64_t at = 0; at < whole; at += sizeof sums) {
    uint64_t word = 0;
    memcpy(&word, (const char *)data + at, sizeof word);
    sums |= (word & mask) + ones;
  }
  uint64_t last = 0;
  memcpy(&last, (const char *)data + whole, (size_t)(bytes - whole));
  sums |= (last & mask) + ones;
  *(bool *)result &= (sums & mask << 1 & ~mask) == 0;
}

static bool is_state_finite(SnugContext *context, const SnugStateInfo *state, bool *finite,
                            SnugIoError *error) {
  *finite = true;
  return !snug_element_is_float(state->tensor.element) ||
         visit_state(context, state, note_finite, finite, error);
}

bool snug_run_exempt_infinities(SnugTrainingRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  for (int i = 0; i < model->state_count; i++) {
    bool finite = true;
    if (!is_state_finite(run->caller.context, &model->states[i], &finite, error)) {
      return false;
    }
    run->may_be_infinite[i] = run->may_be_infinite[i] || !finite;
  }
  return true;
}

// The ranks differ only in a state that is divided among them.
static bool on_any_rank(const SnugModel *model, const SnugStateInfo *state, bool holds) {
  return state->units > 0 ? snug_most_of_ranks(model, holds) > 0 : holds;
}

bool snug_run_check_state(SnugTrainingRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  for (int i = 0; i < model->state_count; i++) {
    const SnugStateInfo *state = &model->states[i];
    bool finite = true;
    bool is_exempt = on_any_rank(model, state, run->may_be_infinite[i]);
    if (!is_exempt && !is_state_finite(run->caller.context, state, &finite, error)) {
      return false;
    }
    if (on_any_rank(model, state, !finite)) {
      return snug_io_fail(error, "after step %" PRIu64 ", '%s' has a value that is not finite",
                          run->record.step, state->tensor.name);
    }
  }
  return true;
}

static void add_to_digest(void *digest, SnugElement element, const void *data, int64_t bytes) {
  (void)element;
  *(uint32_t *)digest = snug_crc(*(uint32_t *)digest, data, bytes);
}

bool snug_run_digest_state(const SnugTrainingRun *run, uint32_t *digest, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  bool ok = true;
  *digest = 0;
  for (int i = 0; ok && i < model->state_count; i++) {
    ok = model->states[i].units > 0 ||
         visit_state(run->caller.context, &model->states[i], add_to_digest, digest, error);
  }
  return ok;
}
