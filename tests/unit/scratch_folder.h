// A cmocka fixture that runs a test inside a temporary folder of its own, and helpers for the files
// that such tests look at.
#ifndef TESTS_UNIT_SCRATCH_FOLDER_H
#define TESTS_UNIT_SCRATCH_FOLDER_H

#include "tests/unit/assertions.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TEST_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

static inline int enter_folder(void **state) {
  char *folder = strdup("/tmp/snug-test-XXXXXX");
  *state = folder;
  return folder != NULL && mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

// Removes each file in the current folder, and counts them.
static inline int remove_files(void) {
  DIR *folder = opendir(".");
  int count = 0;
  for (struct dirent *item; folder != NULL && (item = readdir(folder)) != NULL;) {
    count += item->d_type != DT_DIR && unlink(item->d_name) == 0;
  }
  return folder != NULL && closedir(folder) == 0 ? count : -1;
}

static inline int remove_item(const char *path, const struct stat *status, int kind,
                              struct FTW *walk) {
  (void)status;
  (void)kind;
  (void)walk;
  return remove(path);
}

static inline int remove_folder(void **state) {
  int status = chdir("/") == 0 ? nftw(*state, remove_item, 8, FTW_DEPTH | FTW_PHYS) : -1;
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
