// The commands of an executable, on a model that is written out by hand:
//
//     dim 0 <= B <= 4;  dim T <= 8;  dim B * T <= 16;  state position = 0
//     entry add(x: f32[B, T], pick: i32[2 * B + 1], flat: f32[B * T]) -> (y: f32[B, T])
//     entry step() -> (position: i64[], key: u64[])    # Fails once `position` has reached 5.
#include "tests/unit/scratch_folder.h"

#include <fcntl.h>
#include <jansson.h>

#include "io/writer.h"
#include "runner/runner.h"
#include "runtime/core/launch.h"

enum { INDEX_LIMIT = 3, LAST_POSITION = 5, MOST_WORDS = 16 };

static void add_shapes(const int64_t *sizes, int64_t *shapes) {
  shapes[0] = sizes[0];
  shapes[1] = sizes[1];
  shapes[2] = 2 * sizes[0] + 1;
  shapes[3] = sizes[0] * sizes[1];
}

static void check_task(SnugWorker *worker, const void *arguments, int64_t task) {
  int32_t index = ((const int32_t *)((const SnugCall *)arguments)->inputs[1])[task];
  if (index < 0 || index >= INDEX_LIMIT) {
    snug_fail(worker, "index {0} is out of range", index, 0);
  }
}

static void add_task(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)worker;
  const SnugCall *call = arguments;
  ((float *)call->outputs[0])[task] =
      ((const float *)call->inputs[0])[task] + ((const float *)call->inputs[2])[task];
}

static void add(SnugWorker *worker, const SnugCall *call) {
  snug_launch(worker, 0, check_task, call, 2 * call->sizes[0] + 1);
  snug_launch(worker, 1, add_task, call, call->sizes[0] * call->sizes[1]);
  memcpy(call->output_shapes, call->sizes, 2 * sizeof(int64_t));
}

static void step_shapes(const int64_t *sizes, int64_t *shapes) {
  (void)sizes;
  (void)shapes;
}

static void step(SnugWorker *worker, const SnugCall *call) {
  int64_t *position = (int64_t *)call->state;
  if (*position >= LAST_POSITION) {
    snug_fail(worker, "the cache is full", 0, 0);
    return;
  }
  snug_begin_writes(worker);
  *(int64_t *)call->outputs[0] = ++*position;
  *(uint64_t *)call->outputs[1] = call->key;
}

static void initialize(SnugWorker *worker, const SnugCall *call) {
  (void)worker;
  *(int64_t *)call->state = 0;
}

static const SnugSizeInfo add_sizes[] = {{"B", 0, 4}, {"T", 1, 8}};
static const SnugJointInfo add_joints[] = {{"B * T", 2, (const int[]){0, 1}, 16}};
static const SnugAxisInfo matrix[] = {{"B", 4, 0, 1, 0}, {"T", 8, 1, 1, 0}};
static const SnugTensorInfo add_inputs[] = {
    {"x", SNUG_F32, 2, matrix, 64, 0},
    {"pick", SNUG_I32, 1, (const SnugAxisInfo[]){{"2 * B + 1", 9, 0, 2, 1}}, 36, INDEX_LIMIT},
    {"flat", SNUG_F32, 1, (const SnugAxisInfo[]){{"B * T", 16, -1, 0, 0}}, 64, 0},
};
static const SnugTensorInfo add_outputs[] = {{"y", SNUG_F32, 2, matrix, 64, 0}};
static const SnugTensorInfo step_outputs[] = {{"position", SNUG_I64, 0, NULL, 8, 0},
                                              {"key", SNUG_U64, 0, NULL, 8, 0}};
static const SnugEntryInfo entries[] = {
    {"add", 2, add_sizes, 1, add_joints, 3, add_inputs, 1, add_outputs, false, false, add_shapes,
     NULL, add},
    {"step", 0, NULL, 0, NULL, 0, NULL, 2, step_outputs, true, false, step_shapes, NULL, step},
};
static const SnugModel model = {
    .name = "sample",
    .cpu = "generic",
    .gemm = "builtin",
    .built = "by \"hand\"",
    .plan = {.total_bytes = 320, .state_bytes = 64, .port_bytes = 256, .max_threads = 1},
    .entry_count = 2,
    .entries = entries,
    .state_count = 1,
    .states =
        (const SnugStateInfo[]){{{"position", SNUG_I64, 0, NULL, 8, 0}, 0, -1, NULL, false, 0}},
    .site_count = 3,
    .sites = (const SnugSiteInfo[]){{"check", "", "a:1"}, {"sum", "", "a:2"}, {"idle", "", "a:3"}},
    .initialize = initialize,
};

typedef struct Outcome {
  int status;
  char out[4096];
  char err[4096];
} Outcome;

// Returns a copy of what the descriptor was.
static int redirect(int descriptor, const char *path, int mode) {
  int saved = dup(descriptor);
  int file = open(path, mode | O_CREAT | O_TRUNC, 0600);
  assert_int_equal(dup2(file, descriptor), descriptor);
  close(file);
  return saved;
}

// Runs a command line whose words are separated by spaces.
static Outcome execute(const SnugModel *subject, const char *line, int output_mode) {
  char words[256];
  char *argv[MOST_WORDS + 1] = {"sample"};
  int argc = 1;
  snprintf(words, sizeof words, "%s", line);
  for (char *word = strtok(words, " "); word != NULL; word = strtok(NULL, " ")) {
    argv[argc++] = word;
  }
  fflush(NULL);
  int out = redirect(STDOUT_FILENO, "out", output_mode);
  int err = redirect(STDERR_FILENO, "err", O_WRONLY);
  Outcome outcome = {.status = snug_runner_main(subject, argc, argv)};
  fflush(NULL);
  clearerr(stdout);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  close(out);
  close(err);
  get_file("out", outcome.out, sizeof outcome.out);
  get_file("err", outcome.err, sizeof outcome.err);
  return outcome;
}

static Outcome expect(const char *line, int status, const char *text) {
  Outcome outcome = execute(&model, line, O_WRONLY);
  assert_contains(status == 0 ? outcome.out : outcome.err, text);
  assert_int_equal(outcome.status, status);
  if (status != 0) {
    assert_string_equal(outcome.out, "");
  }
  return outcome;
}

static json_t *expect_json(const char *line, const char *text) {
  json_t *result = json_loads(expect(line, 0, text).out, 0, NULL);
  assert_non_null(result);
  return result;
}

static double number(const json_t *object, const char *key) {
  assert_true(json_is_number(json_object_get(object, key)));
  return json_number_value(json_object_get(object, key));
}

static void write_file(const char *path, const SnugTensor *tensors, int count,
                       const char *version) {
  SnugIoError error;
  SnugContents contents = {.tensors = tensors,
                           .tensor_count = count,
                           .metadata = &(SnugMetadata){"snug.version", version},
                           .metadata_count = !!version};
  assert_true(snug_file_write(path, snug_format_of_path(path, SNUG_NPZ), &contents, &error));
}

static void run_prints_its_outputs(void **state) {
  (void)state;
  expect("run --entry add x=[[1,2]] pick=[0,1,2] flat=[0.5,inf]", 0,
         "y: f32[1, 2] = [[1.5, inf]]\n");
  expect("--entry=add run x=[] pick=[0] flat=[]", 0, "y: f32[0, 1] = []\n");
  json_decref(expect_json("run --entry add x=[[1,2]] pick=[0,1,2] flat=[0.5,nan] --json",
                          "\"shape\": [1, 2], \"values\": [[1.5, \"nan\"]]"));
}

static void inputs_come_from_files(void **state) {
  (void)state;
  const SnugTensor tensors[] = {
      {"x", SNUG_F64, {2, {1, 2}}, (double[]){1, 2}},
      {"pick", SNUG_I64, {1, {3}}, (int64_t[]){0, 0, 0}},
      {"flat", SNUG_U8, {1, {2}}, (uint8_t[]){10, 20}},
  };
  write_file("lr=1.npz", tensors, 3, NULL);
  write_file("part.safetensors", tensors, 2, NULL);
  write_file("flat.npy", &tensors[2], 1, NULL);
  expect("run --entry add lr=1.npz", 0, "[[11.0, 22.0]]");
  expect("run --entry add lr=1.npz x=[[0,0]]", 0, "[[10.0, 20.0]]");
  expect("run --entry add x=lr=1.npz pick=part.safetensors flat=flat.npy -o y.npy", 0, "");
  expect("run --entry add lr=1.npz x=y.npy", 0, "[[21.0, 42.0]]");
  expect("run --entry add part.safetensors", 1, "'flat', f32[B * T], is missing from part");
  expect("run --entry add lr=1.npz part.safetensors", 2, "'x' is given twice");
  expect("run --entry add lr=1.npz flat=part.safetensors", 1, "no tensor named 'flat'");
  expect("run --entry add flat.npy", 2, "say which input");
  expect("bench --entry step lr=1.npz", 1, "holds no input of entry 'step'");
}

static void wrong_shapes_are_explained(void **state) {
  (void)state;
  const char *cases[][2] = {
      {"x=[[1],[2],[3],[4],[5]]", "input 'x' is f32[B, T], and was given 5 on axis 0: "
                                  "B = 5 is beyond its bound of 4"},
      {"x=[[]]", "T = 0 is below its lower bound of 1"},
      {"x=[1]", "of rank 2, but was given the shape [1]"},
      {"x=[[1]] pick=[0,0,0,0,0]", "B = 2 disagrees with B = 1 (axis 0 of input 'x')"},
      {"pick=[0,0]", "no B makes 2 * B + 1 equal to that"},
      {"x=[[1,2]] flat=[1]", "expected 2, since B = 1 (axis 0 of input 'x') and T = 2"},
      {"x=[[1,1,1,1,1,1],[1,1,1,1,1,1],[1,1,1,1,1,1]]", "B * T = 18 is beyond its bound of 16"},
      {"x=[[1]] --dim T=2", "disagrees with T = 2 (--dim)"},
      {"--dim B=5", "--dim B=5: B = 5 is beyond its bound of 4"},
      {"pick=[7]", "index 7 is out of range"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char line[256];
    snprintf(line, sizeof line, "bench --entry add %s", cases[i][0]);
    expect(line, 1, cases[i][1]);
  }
}

static void bad_usage_gets_help(void **state) {
  (void)state;
  const char *cases[][2] = {
      {"", "'run', 'bench', 'train', 'finetune', 'info'"},
      {"bnech", "did you mean 'bench'?"},
      {"run --thread 2", "did you mean '--threads'?"},
      {"run --threads 0", "a whole number from 1 up"},
      {"run --device 4294967296", "from 0 to 2147483647"},
      {"info --device 0", "compiled for the CPU"},
      {"run --seed=-1", "whole number"},
      {"run --save --json", "--save needs a value"},
      {"run --json=1", "takes no value"},
      {"run --profile", "'run' does not take --profile"},
      {"bench --seconds nan", "number of seconds"},
      {"info x=1", "takes no inputs"},
      {"run", "the entries are 'add', 'step'"},
      {"run --entry stpe", "did you mean 'step'?"},
      {"run --entry add flta=1", "did you mean 'flat'?"},
      {"run --entry add q=1", "the inputs are 'x', 'pick', 'flat'"},
      {"run --entry add x=[] x=[]", "given twice"},
      {"run --entry add x=[]", "'pick', i32[2 * B + 1], is missing"},
      {"run --entry step -o y.npy", "has 2 outputs"},
      {"run --entry step -o y.csv", "saved as .npz"},
      {"run --entry step -o y.npz --save y.npz", "both name"},
      {"bench --entry add --dim b=1", "did you mean 'B'?"},
      {"bench --entry add --dim B", "as in B=8"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    expect(cases[i][0], 2, cases[i][1]);
  }
  expect("--help", 0, "Examples:\n  sample run");
  expect("bench -h", 0, "Examples:\n  sample bench");
}

static void saved_state_resumes_exactly(void **state) {
  (void)state;
  Outcome straight = expect("run --entry step --repeat 4 --seed 7", 0, "position: i64[] = 4");
  expect("run --entry step --repeat 2 --seed 7 --save s.npz", 0, "= 2");
  expect("run --entry step --seed 7 --load s.npz --save s", 0, "= 3");
  expect("run --entry step --seed 7 --load s", 0, straight.out);
  expect("run --entry step --repeat 3 --load s --save s", 1, "call 3 of 3");
  expect("run --entry step --seed 7 --load s", 0, straight.out);
}

static void loading_checks_the_file(void **state) {
  (void)state;
  const int32_t two = 2;
  SnugTensor tensors[] = {{"position", SNUG_I32, {0}, &two}, {"other", SNUG_I32, {0}, &two}};
  write_file("s.safetensors", tensors, 2, NULL);
  assert_contains(expect("run --entry step --load s.safetensors", 0, "= 3").err, "'other'");
  write_file("s.safetensors", tensors, 1, "2");
  expect("run --entry step --load s.safetensors", 1, "format version 2");
  write_file("s.safetensors", &tensors[1], 1, "1");
  expect("info --load s.safetensors", 1, "'position', i64[], is missing");
  tensors[0].shape = (SnugShape){1, {1}};
  write_file("s.safetensors", tensors, 1, "1");
  expect("run --entry step --load s.safetensors", 1, "has the shape [1], but the model's is []");
}

static void bench_measures_valid_inputs_at_the_bounds(void **state) {
  (void)state;
  json_t *result = expect_json("bench --entry add --seconds 0.05 --profile --json",
                               "\"dims\": {\"B\": 2, \"T\": 8}");
  const char *rising[] = {"min_ms", "median_ms", "p90_ms", "p99_ms", "max_ms"};
  for (int i = 1; i < 5; i++) {
    assert_true(number(result, rising[i - 1]) <= number(result, rising[i]));
  }
  assert_true(number(result, "first_run_ms") > 0 && number(result, "peak_rss_bytes") > 0);
  assert_true(number(result, "planned_bytes") == 320);
  const json_t *profile = json_object_get(result, "profile");
  assert_int_equal(json_array_size(profile), 2);
  assert_true(number(json_array_get(profile, 0), "ms") >= number(json_array_get(profile, 1), "ms"));
  assert_true(number(json_array_get(profile, 0), "launches") == 1);
  json_decref(result);
  expect("bench --entry add --seconds 0 --dim B=3 --profile", 0, "B = 3, T = 5: 3 calls");
  expect("bench --entry step --seconds 0.05", 0, "The state was put back");
}

static void only_info_works_where_the_model_cannot_run(void **state) {
  (void)state;
  SnugModel huge = model;
  huge.plan.port_bytes = INT64_C(1) << 60;
  assert_int_equal(execute(&huge, "run --entry step", O_WRONLY).status, 3);
  huge.plan.arena_bytes = INT64_C(1) << 60;
  assert_int_equal(execute(&huge, "bench --entry step", O_WRONLY).status, 3);
#ifdef __aarch64__
  huge.cpu = "x86-64-v3";
#else
  huge.cpu = "aarch64";
#endif
  assert_int_equal(execute(&huge, "run --entry step", O_WRONLY).status, 1);
  assert_contains(execute(&huge, "info", O_WRONLY).out, "pick: i32[2 * B + 1]");
  json_decref(expect_json("info --json", "\"shape\": [\"B\", \"T\"], \"max_shape\": [4, 8]"));
}

static void a_failed_write_of_the_results_is_an_error(void **state) {
  (void)state;
  Outcome outcome = execute(&model, "run --entry step", O_RDONLY);
  assert_int_equal(outcome.status, 1);
  assert_contains(outcome.err, "cannot write to standard output");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_IN_FOLDER(run_prints_its_outputs),
      TEST_IN_FOLDER(inputs_come_from_files),
      TEST_IN_FOLDER(wrong_shapes_are_explained),
      TEST_IN_FOLDER(bad_usage_gets_help),
      TEST_IN_FOLDER(saved_state_resumes_exactly),
      TEST_IN_FOLDER(loading_checks_the_file),
      TEST_IN_FOLDER(bench_measures_valid_inputs_at_the_bounds),
      TEST_IN_FOLDER(only_info_works_where_the_model_cannot_run),
      TEST_IN_FOLDER(a_failed_write_of_the_results_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
