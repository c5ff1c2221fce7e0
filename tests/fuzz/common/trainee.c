// The model's two entries, its tables and its data.
#include "tests/fuzz/common/trainee.h"

#include "io/writer.h"
#include "runtime/core/launch.h"
#include "tests/fuzz/common/harness.h"

typedef struct State {
  float w[4];
  int64_t count;
  bool mask[3];
} State;

static void input_shapes(const int64_t *sizes, int64_t *shapes) {
  shapes[0] = sizes[0];
  shapes[1] = sizes[1];
}

static float error_of(const SnugCall *call) {
  int64_t count = call->sizes[0] * call->sizes[1];
  float sum = 0;
  for (int64_t i = 0; i < count; i++) {
    sum += ((const float *)call->inputs[0])[i];
  }
  return ((const State *)call->state)->w[0] - sum / (float)count;
}

static void valid(SnugWorker *worker, const SnugCall *call) {
  (void)worker;
  *(float *)call->outputs[0] = error_of(call) * error_of(call);
}

static void train(SnugWorker *worker, const SnugCall *call) {
  State *state = (State *)call->state;
  valid(worker, call);
  snug_begin_writes(worker);
  state->w[0] -= error_of(call) / 4;
  state->count ^= call->sizes[0];
  state->mask[0] = !state->mask[0]; // The sanitizer checks that a bool that is read is 0 or 1.
}

static void initialize(SnugWorker *worker, const SnugCall *call) {
  (void)worker;
  *(State *)call->state = (State){.w = {1, 2, 3, 4}};
}

static const SnugSizeInfo sizes[] = {{"B", 1, 3}, {"T", 1, 4}};
static const SnugAxisInfo batch[] = {{"B", 3, 0, 1, 0}, {"T", 4, 1, 1, 0}};
static const SnugAxisInfo fixed[] = {{"2", 2, -1, 0, 0}, {"2", 2, -1, 0, 0}, {"3", 3, -1, 0, 0}};
static const SnugTensorInfo x = {"x", SNUG_F32, 2, batch, 48, 0};
static const SnugTensorInfo loss = {"loss", SNUG_F32, 0, NULL, 4, 0};
static const SnugEntryInfo entries[] = {
    {"train", 2, sizes, 0, NULL, 1, &x, 1, &loss, true, false, input_shapes, NULL, train},
    {"valid", 2, sizes, 0, NULL, 1, &x, 1, &loss, false, false, input_shapes, NULL, valid},
};
static const SnugStateInfo states[] = {
    {{"w", SNUG_F32, 2, fixed, 16, 0}, offsetof(State, w), -1, "w", false, 0},
    {{"seen.count", SNUG_I64, 0, NULL, 8, 0}, offsetof(State, count), -1, NULL, false, 0},
    {{"seen.mask", SNUG_BOOL, 1, fixed + 2, 3, 0}, offsetof(State, mask), -1, NULL, false, 0},
};

const SnugModel trainee = {
    .name = "trainee",
    .cpu = "generic",
    .gemm = "builtin",
    .built = "",
    .plan = {.total_bytes = 192, .state_bytes = 64, .port_bytes = 128, .max_threads = 1},
    .entry_count = 2,
    .entries = entries,
    .state_count = 3,
    .states = states,
    .initialize = initialize,
};

void trainee_write_data(const char *path) {
  static const float values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17};
  static const int64_t offsets[] = {0, 1, 5, 7, 10, 11, 15, 17};
  const SnugTensor tensors[] = {{"x", SNUG_F32, {1, {17}}, values},
                                {"x.offsets", SNUG_I64, {1, {8}}, offsets}};
  SnugIoError error;
  SnugContents contents = {.tensors = tensors, .tensor_count = 2};
  if (!snug_file_write(path, SNUG_SAFETENSORS, &contents, &error)) {
    fuzz_fail("%s", error.message);
  }
}
