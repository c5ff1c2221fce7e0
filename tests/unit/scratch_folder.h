// A cmocka fixture that runs a test inside a temporary folder of its own, and helpers for the files
// and messages that such tests look at.
#ifndef TESTS_UNIT_SCRATCH_FOLDER_H
#define TESTS_UNIT_SCRATCH_FOLDER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEST_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

#define assert_contains(text, part)                                                                \
  do {                                                                                             \
    if (strstr(text, part) == NULL) {                                                              \
      fail_msg("\"%s\" is not in \"%s\"", part, text);                                             \
    }                                                                                              \
  } while (0)

static inline int enter_folder(void **state) {
  char *folder = strdup("/tmp/snug-test-XXXXXX");
  *state = folder;
  return folder != NULL && mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

// Calls `visit`, unless it is null, on each file in the current folder, and counts them.
static inline int for_each_file(int (*visit)(const char *name)) {
  DIR *folder = opendir(".");
  int count = 0;
  for (struct dirent *item; folder != NULL && (item = readdir(folder)) != NULL;) {
    if (item->d_type != DT_DIR) {
      count += visit == NULL || visit(item->d_name) == 0;
    }
  }
  return folder != NULL && closedir(folder) == 0 ? count : -1;
}

static inline int remove_folder(void **state) {
  int status = chdir(*state) == 0 && for_each_file(unlink) >= 0 && chdir("/") == 0;
  status = status ? rmdir(*state) : -1;
  free(*state);
  return status;
}

static inline void put_file(const char *path, const void *bytes, size_t length) {
  unlink(path);
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  assert_int_equal(fwrite(bytes, 1, length, file), length);
  assert_int_equal(fclose(file), 0);
}

// Reads a file that is shorter than `capacity`, puts a zero after it, and returns its length.
static inline size_t get_file(const char *path, char *bytes, size_t capacity) {
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  size_t length = fread(bytes, 1, capacity - 1, file);
  assert_true(feof(file));
  bytes[length] = '\0';
  fclose(file);
  return length;
}

#endif
