// The readers and writers of tensor files: round trips, conversions, damage and failed writes.
// tests/commands/test_tensor_files.py compares them with NumPy and the safetensors package.
#include "tests/unit/scratch_folder.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "io/convert.h"
#include "io/lookalike.h"
#include "io/reader.h"
#include "io/writer.h"

enum { SMALL_FILE = 2048 };

static const int16_t one_to_six[] = {1, 2, 3, 4, 5, 6};
static const SnugTensor small = {"a", SNUG_I16, {1, {6}}, one_to_six};

// `small`, as Python's zipfile deflates it.
static const uint8_t deflated[] = {
    80,  75,  3,   4,   20,  0,   0,   0,   8,   0,   0,   0,  33,  0,   76,  111, 17,  72,  74,
    0,   0,   0,   73,  0,   0,   0,   5,   0,   0,   0,   97, 46,  110, 112, 121, 155, 236, 23,
    234, 27,  16,  201, 200, 96,  204, 80,  173, 158, 146, 90, 156, 92,  164, 110, 165, 110, 147,
    105, 164, 174, 163, 158, 150, 95,  84,  82,  148, 152, 23, 159, 95,  148, 146, 10,  20,  117,
    75,  204, 41,  78,  213, 81,  47,  206, 72,  44,  72,  85, 183, 210, 48,  211, 209, 172, 229,
    98,  100, 96,  98,  96,  102, 96,  97,  96,  101, 96,  99, 0,   0,   80,  75,  1,   2,   20,
    3,   20,  0,   0,   0,   8,   0,   0,   0,   33,  0,   76, 111, 17,  72,  74,  0,   0,   0,
    73,  0,   0,   0,   5,   0,   0,   0,   0,   0,   0,   0,  0,   0,   0,   0,   128, 1,   0,
    0,   0,   0,   97,  46,  110, 112, 121, 80,  75,  5,   6,  0,   0,   0,   0,   1,   0,   1,
    0,   51,  0,   0,   0,   109, 0,   0,   0,   0,   0};

static void write_tensors(const char *path, const SnugTensor *tensors, int64_t count) {
  SnugIoError error = {0};
  SnugContents contents = {.tensors = tensors,
                           .tensor_count = count,
                           .metadata = &(SnugMetadata){"key", "a \"value\""},
                           .metadata_count = 1};
  if (!snug_file_write(path, snug_format_of_path(path, SNUG_NPZ), &contents, &error)) {
    fail_msg("%s", error.message);
  }
}

// Reads the tensor "a", which must have `count` elements.
static bool read_a(const char *path, SnugElement element, void *data, int64_t count,
                   SnugIoError *error) {
  SnugFile *file = snug_file_open(path, error);
  const SnugFileTensor *tensor = file != NULL ? snug_file_choose(file, "a", error) : NULL;
  bool ok = tensor != NULL &&
            (snug_shape_count(&tensor->shape) == count || snug_io_fail(error, "%s: shape", path)) &&
            snug_file_read(file, tensor, element, data, error);
  snug_file_close(file);
  return ok;
}

static void assert_refused(const char *cause) {
  SnugIoError error = {0};
  int16_t data[6];
  assert_false(read_a("file", SNUG_I16, data, 6, &error));
  assert_int_equal(error.status, SNUG_BAD_DATA);
  assert_contains(error.message, "file");
  assert_contains(error.message, cause);
}

static void put_parts(const char *start, size_t start_bytes, const char *header, const void *data,
                      size_t bytes) {
  FILE *file = fopen("file", "wb");
  assert_non_null(file);
  fwrite(start, 1, start_bytes, file);
  fputs(header, file);
  fwrite(data, 1, bytes, file);
  assert_int_equal(fclose(file), 0);
}

static void put_npy(const char *type, const char *order, const char *shape, const void *data,
                    size_t bytes) {
  char header[200];
  char start[10] = "\x93NUMPY\x01";
  start[8] = (char)snprintf(header, sizeof header,
                            "{'descr': %s, 'fortran_order': %s, 'shape': %s}", type, order, shape);
  put_parts(start, sizeof start, header, data, bytes);
}

// Single quotes in the header stand for double ones.
static void put_safetensors(const char *text) {
  char header[256] = "";
  for (size_t i = 0; text[i] != '\0'; i++) {
    header[i] = (char)(text[i] == '\'' ? '"' : text[i]);
  }
  put_parts((char[8]){(char)strlen(header)}, 8, header, one_to_six, sizeof one_to_six);
}

static void every_type_survives_every_format(void **state) {
  (void)state;
  const char *paths[] = {"t.npy", "t.npz", "t.safetensors"};
  const uint8_t values[] = {1, 0, 0, 1, 1, 0};
  for (int element = 0; element < SNUG_ELEMENT_COUNT; element++) {
    uint64_t written[6] = {0};
    snug_convert(SNUG_U8, values, (SnugElement)element, written, 6);
    for (int i = 0; i < 3; i++) {
      SnugIoError error;
      uint64_t read[6] = {0};
      write_tensors(paths[i], &(SnugTensor){"a", (SnugElement)element, {2, {2, 3}}, written}, 1);
      assert_true(read_a(paths[i], (SnugElement)element, read, 6, &error));
      assert_memory_equal(read, written, sizeof read);
    }
  }
}

static void many_tensors_are_found_by_name(void **state) {
  (void)state;
  enum { COUNT = 66000 }; // More than a zip archive can count without zip64.
  SnugTensor *tensors = test_calloc(COUNT, sizeof *tensors);
  struct {
    char name[24];
    int32_t value;
  } *items = test_calloc(COUNT, sizeof *items);
  for (int i = 0; i < COUNT; i++) {
    snprintf(items[i].name, sizeof items[i].name, "\"é\n/%d", i);
    items[i].value = i;
    tensors[i] = (SnugTensor){items[i].name, SNUG_I32, {0}, &items[i].value};
  }
  for (int format = 0; format < 2; format++) {
    const char *path = format == 0 ? "t.npz" : "t.safetensors";
    SnugIoError error;
    write_tensors(path, tensors, COUNT);
    SnugFile *file = snug_file_open(path, &error);
    assert_non_null(file);
    assert_int_equal(snug_file_count(file), COUNT);
    for (int i = 0; i < COUNT; i += 97) {
      int64_t value = -1;
      assert_true(
          snug_file_read(file, snug_file_find(file, items[i].name), SNUG_I64, &value, &error));
      assert_int_equal(value, i);
    }
    assert_null(snug_file_find(file, "absent"));
    assert_string_equal(snug_file_metadata(file, "key"), "a \"value\"");
    assert_null(snug_file_metadata(file, "absent"));
    snug_file_close(file);
  }
  test_free(items);
  test_free(tensors);
}

static void fortran_order_and_big_endian_are_converted(void **state) {
  (void)state;
  const uint8_t columns[] = {0, 1, 0, 4, 0, 2, 1, 44, 0, 3, 0xFF, 0xFA};
  put_npy("'>i2'", "True", "(2L, 3L)", columns, sizeof columns);
  SnugIoError error;
  float rows[6];
  assert_true(read_a("file", SNUG_F32, rows, 6, &error));
  assert_memory_equal(rows, ((float[]){1, 2, 3, 4, 300, -6}), sizeof rows);
  assert_false(read_a("file", SNUG_I8, rows, 6, &error));
  assert_string_equal(error.message, "file: the value 300 at [1, 1] does not fit in i8");
  assert_false(read_a("file", SNUG_U64, (uint64_t[6]){0}, 6, &error));
  assert_string_equal(error.message, "file: the value -6 at [1, 2] does not fit in u64");
}

static void booleans_become_zero_or_one(void **state) {
  (void)state;
  put_npy("'|b1'", "False", "(3,)", "\0\2\xff", 3);
  SnugIoError error;
  uint8_t values[3];
  assert_true(read_a("file", SNUG_BOOL, values, 3, &error));
  assert_memory_equal(values, "\0\1\1", 3);
}

static void integers_round_once_on_their_way_to_a_float(void **state) {
  (void)state;
  // Each is just above a tie, and would become that tie as a double.
  const int64_t values[] = {(1LL << 60) + (1LL << 36) + 1, (1LL << 60) + (1LL << 52) + 1};
  float single = 0;
  uint16_t half = 0;
  snug_convert(SNUG_I64, &values[0], SNUG_F32, &single, 1);
  snug_convert(SNUG_I64, &values[1], SNUG_BF16, &half, 1);
  assert_true(single == 0x1.000002p60F);
  assert_true(snug_load_float(SNUG_BF16, &half, 0) == 0x1.02p60);
}

static void bad_npy_headers_name_their_cause(void **state) {
  (void)state;
  const char *cases[][3] = {
      {"'<i2'", "(7,)", "truncated"},
      {"'<i2'", "(5,)", "inconsistent"},
      {"'<i2'", "(-6,)", "corrupt"},
      {"'<i2'", "(6,), 'shape': (6,)", "corrupt"},
      {"'<i2'", "(4294967296, 4294967296)", "overflows"},
      {"'<i2'", "(0, 4294967296, 4294967296)", "overflows"},
      {"'<i2'", "(99999999999999999999,)", "overflows"},
      {"'<i2'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,6)", "17 axes"},
      {"'<f2'", "(6,)", "floats are not converted to integers"},
      {"'|O'", "(6,)", "Python objects"},
      {"'<c8'", "(6,)", "complex"},
      {"'<U3'", "(1,)", "strings"},
      {"[('a]', '<i2')]", "(6,)", "structured"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    put_npy(cases[i][0], "False", cases[i][1], one_to_six, sizeof one_to_six);
    assert_refused(cases[i][2]);
  }
}

static void bad_safetensors_headers_name_their_cause(void **state) {
  (void)state;
#define TENSOR(name, type, shape, offsets)                                                         \
  "'" name "':{'dtype':'" type "','shape':[" shape "],'data_offsets':[" offsets "]}"
  const char *cases[][2] = {
      {"{" TENSOR("a", "I16", "7", "0,14") "}", "truncated"},
      {"{" TENSOR("a", "I16", "5", "0,12") "}", "inconsistent"},
      {"{" TENSOR("a", "I16", "5", "0,10") "}", "2 bytes follow"},
      {"{" TENSOR("a", "I16", "5", "2,12") "}", "gap"},
      {"{" TENSOR("a", "I16", "-6", "0,12") "}", "negative"},
      {"{" TENSOR("a", "I16", "4294967296,4294967296", "0,0") "}", "overflows"},
      {"{" TENSOR("a", "F8_E4M3", "12", "0,12") "}", "'F8_E4M3' is not supported"},
      {"{" TENSOR("a", "I16", "3", "0,6") "," TENSOR("a", "I16", "3", "6,12") "}", "duplicated"},
      {"{" TENSOR("a", "I16", "6", "0,12") "," TENSOR("b", "I16", "3", "6,12") "}", "overlaps"},
      {"{" TENSOR("a", "I16", "6", "0,12") "} x", "corrupt"},
      {"{" TENSOR("a", "I16", "6", "0,12") ",}", "corrupt"},
      {"{'a':1}", "corrupt"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    put_safetensors(cases[i][0]);
    assert_refused(cases[i][1]);
  }
}

static void other_files_are_recognised(void **state) {
  (void)state;
  assert_refused("No such file");
  const char *cases[][2] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"\x80\x04\x95 and so on", "safetensors.torch.save_file"},
      {"\n\n<!DOCTYPE HTML>\n<title>404</title>", "an HTML page"},
      {"{\"error\": \"no such file\"}", "JSON text"},
      {"tjgg\x03", "GGML formats that GGUF replaced"},
      {"\x89HDF\r\n\x1a\n", "an HDF5 file"},
      {"\x08\x08\x12\x07pytorch", "an ONNX model"},
      {"1,2,3\n4,5,6\n", "not a .npy, .npz, .safetensors or .gguf file"},
      {"\x93NUMPY\x04\x01 and so on", "version 4.1"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    put_file("file", cases[i][0], strlen(cases[i][0]));
    assert_refused(cases[i][1]);
  }
  SnugIoError error;
  assert_null(snug_file_open(".", &error));
  assert_contains(error.message, "directory");
}

static void tensor_files_are_not_taken_for_models(void **state) {
  (void)state;
  SnugIoError error;
  const char pickle_by_its_length[] = "\x80\x02\0\0\0\0\0\0{\"w\":";
  assert_true(snug_is_lookalike(pickle_by_its_length, sizeof pickle_by_its_length, SNUG_WANTED_ONNX,
                                &error));
  assert_contains(error.message, "not an ONNX model: it is a .safetensors file");
  const char checkpoint[] = "PK\x03\x04\0\0 model/data.pkl";
  assert_true(snug_is_lookalike(checkpoint, sizeof checkpoint, SNUG_WANTED_ONNX, &error));
  assert_contains(error.message, "torch.onnx.export");
  assert_false(snug_is_lookalike("\x08\x08\x12\x07pytorch", 11, SNUG_WANTED_ONNX, &error));
  assert_false(snug_is_lookalike("", 0, SNUG_WANTED_ONNX, &error));
}

// Whatever is still accepted must be right, except in data that no checksum covers.
static void damage(const char *path, size_t unchecked_bytes, bool has_checksum) {
  char bytes[SMALL_FILE];
  size_t length = get_file(path, bytes, sizeof bytes);
  SnugIoError error;
  int16_t data[6];
  assert_true(read_a(path, SNUG_I16, data, 6, &error));
  assert_memory_equal(data, one_to_six, sizeof data);
  for (size_t i = 0; i < length; i++) {
    put_file("file", bytes, i);
    assert_refused(i == 0 ? "empty" : "truncated");
  }
  for (size_t bit = 0; bit < 8 * (length - unchecked_bytes); bit++) {
    ((uint8_t *)bytes)[bit / 8] ^= 1U << bit % 8;
    put_file("file", bytes, length);
    ((uint8_t *)bytes)[bit / 8] ^= 1U << bit % 8;
    if (!read_a("file", SNUG_I16, data, 6, &error)) {
      assert_contains(error.message, "file");
    } else if (has_checksum) {
      assert_memory_equal(data, one_to_six, sizeof data);
    }
  }
}

static void every_truncation_and_flipped_bit_is_survived(void **state) {
  (void)state;
  write_tensors("t.npy", &small, 1);
  write_tensors("t.npz", &small, 1);
  write_tensors("t.safetensors", &small, 1);
  put_file("deflated.npz", deflated, sizeof deflated);
  damage("t.npy", sizeof one_to_six, false);
  damage("t.safetensors", sizeof one_to_six, false);
  damage("t.npz", 0, true);
  damage("deflated.npz", 0, true);
}

static void assert_not_written(const char *path, SnugContents contents, const char *cause) {
  SnugIoError error;
  char bytes[SMALL_FILE];
  put_file(path, "old", 3);
  assert_false(snug_file_write(path, snug_format_of_path(path, SNUG_NPZ), &contents, &error));
  assert_contains(error.message, path);
  assert_contains(error.message, cause);
  get_file(path, bytes, sizeof bytes);
  assert_string_equal(bytes, "old");
  assert_int_equal(remove_files(), 1);
}

static void names_that_cannot_be_stored_are_refused(void **state) {
  (void)state;
  SnugTensor pair[] = {small, small};
  SnugContents contents = {.tensors = pair, .tensor_count = 2};
  assert_not_written("t.npy", contents, "one tensor");
  assert_not_written("t.npz", contents, "duplicated");
  pair[1].name = "\xc0\xaf";
  assert_not_written("t.npz", contents, "UTF-8");
  pair[1].name = "__metadata__";
  assert_not_written("t.safetensors", contents, "reserved");
}

static void an_archive_holds_names_and_metadata_up_to_its_limits(void **state) {
  (void)state;
  enum { LONGEST_NAME = 65531, LONGEST_VALUE = 65535 - (sizeof "{'k':''}" - 1) };
  static char name[LONGEST_NAME + 2];
  static char value[LONGEST_VALUE + 2];
  SnugTensor tensor = small;
  tensor.name = memset(name, 'x', LONGEST_NAME);
  SnugMetadata metadata = {"k", memset(value, 'y', LONGEST_VALUE)};
  SnugContents contents = {
      .tensors = &tensor, .tensor_count = 1, .metadata = &metadata, .metadata_count = 1};
  SnugIoError error;
  assert_true(snug_file_write("t.npz", SNUG_NPZ, &contents, &error));
  SnugFile *file = snug_file_open("t.npz", &error);
  assert_non_null(file);
  assert_non_null(snug_file_find(file, name));
  assert_string_equal(snug_file_metadata(file, "k"), value);
  snug_file_close(file);

  value[LONGEST_VALUE] = 'y';
  assert_true(snug_file_write("t.npz", SNUG_NPZ, &contents, &error));
  file = snug_file_open("t.npz", &error);
  assert_non_null(file);
  assert_int_equal(snug_file_count(file), 1);
  assert_string_equal(snug_file_metadata(file, "k"), value);
  snug_file_close(file);

  name[LONGEST_NAME] = 'x';
  assert_not_written("t.npz", contents, "...' is too long");
}

static void a_failed_write_keeps_the_old_file(void **state) {
  (void)state;
  static const uint8_t zeros[1 << 21];
  struct rlimit limit;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
  signal(SIGXFSZ, SIG_IGN);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof zeros / 2, limit.rlim_max}), 0);
  SnugTensor large = {"a", SNUG_U8, {1, {sizeof zeros}}, zeros};
  SnugContents contents = {.tensors = &large, .tensor_count = 1};
  assert_not_written("t.npy", contents, "File too large");
  assert_not_written("t.npz", contents, "File too large");
  assert_not_written("t.safetensors", contents, "File too large");
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void links_and_permissions_are_kept(void **state) {
  (void)state;
  put_file("real", "old", 3);
  assert_int_equal(chmod("real", 0600), 0);
  assert_int_equal(symlink("real", "link.npy"), 0);
  write_tensors("link.npy", &small, 1);
  struct stat status;
  assert_int_equal(lstat("link.npy", &status), 0);
  assert_true(S_ISLNK(status.st_mode));
  assert_int_equal(stat("real", &status), 0);
  assert_int_equal(status.st_mode & 0777, 0600);
  SnugIoError error;
  assert_true(read_a("real", SNUG_I16, (int16_t[6]){0}, 6, &error));
  assert_false(snug_file_check_writable("absent/t.npy", &error));
  assert_false(snug_file_check_writable(".", &error));
  assert_contains(error.message, "directory");
}

static void pipes_are_written_and_read(void **state) {
  (void)state;
  int ends[2];
  char path[32];
  assert_int_equal(pipe(ends), 0);
  snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
  write_tensors(path, &small, 1);
  close(ends[1]);
  snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
  SnugIoError error;
  int16_t data[6];
  assert_true(read_a(path, SNUG_I16, data, 6, &error));
  assert_memory_equal(data, one_to_six, sizeof data);
  close(ends[0]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_IN_FOLDER(every_type_survives_every_format),
      TEST_IN_FOLDER(many_tensors_are_found_by_name),
      TEST_IN_FOLDER(fortran_order_and_big_endian_are_converted),
      TEST_IN_FOLDER(booleans_become_zero_or_one),
      cmocka_unit_test(integers_round_once_on_their_way_to_a_float),
      TEST_IN_FOLDER(bad_npy_headers_name_their_cause),
      TEST_IN_FOLDER(bad_safetensors_headers_name_their_cause),
      TEST_IN_FOLDER(other_files_are_recognised),
      TEST_IN_FOLDER(tensor_files_are_not_taken_for_models),
      TEST_IN_FOLDER(every_truncation_and_flipped_bit_is_survived),
      TEST_IN_FOLDER(names_that_cannot_be_stored_are_refused),
      TEST_IN_FOLDER(an_archive_holds_names_and_metadata_up_to_its_limits),
      TEST_IN_FOLDER(a_failed_write_keeps_the_old_file),
      TEST_IN_FOLDER(links_and_permissions_are_kept),
      TEST_IN_FOLDER(pipes_are_written_and_read),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
