// A 128-bit hash that takes a word at a time.
#include "codegen/toolchain/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "support/text.h"

// Files up to this size are cheap enough to read, so their times need not be trusted.
enum { SMALL_FILE_BYTES = 4 << 20 };

static uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 31)) * 0xBF58476D1CE4E5B9U;
  return bits ^ (bits >> 29);
}

// For a given word this is a bijection of the state, so no earlier difference is ever lost.
static void absorb(Digest *digest, uint64_t word) {
  digest->low = scramble((digest->low ^ word) + 0x9E3779B97F4A7C15U);
  digest->high = scramble(digest->high + digest->low);
  digest->low += digest->high;
}

void digest_bytes(Digest *digest, const void *bytes, size_t length) {
  for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + at, length - at < sizeof word ? length - at : sizeof word);
    absorb(digest, word);
  }
  absorb(digest, length);
}

void digest_string(Digest *digest, const char *string) {
  digest_bytes(digest, string, strlen(string));
}

void digest_strings(Digest *digest, Strings strings) {
  FOR_EACH (string, strings) {
    digest_string(digest, string);
  }
  absorb(digest, (uint64_t)strings.count);
}

void digest_content(Context *context, Digest *digest, const char *path) {
  FILE *file = fopen(path, "rbe");
  if (!file) {
    fail_on_file(context, "read", path);
  }
  char block[1 << 16];
  size_t length = sizeof block;
  while (length == sizeof block) {
    length = fread(block, 1, sizeof block, file);
    digest_bytes(digest, block, length);
  }
  bool has_failed = ferror(file);
  (void)fclose(file);
  if (has_failed) {
    fail_on_file(context, "read", path);
  }
}

// The time of the last change of status moves with every write, and no program can set it back. It
// is useless on a file system that keeps only whole seconds.
void digest_file(Context *context, Digest *digest, const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) {
    fail_on_file(context, "read", path);
  }
  if (status.st_size <= SMALL_FILE_BYTES || status.st_ctim.tv_nsec == 0) {
    digest_content(context, digest, path);
    return;
  }
  absorb(digest, status.st_dev);
  absorb(digest, status.st_ino);
  absorb(digest, (uint64_t)status.st_size);
  digest_bytes(digest, &status.st_mtim, sizeof status.st_mtim);
  digest_bytes(digest, &status.st_ctim, sizeof status.st_ctim);
}

const char *digest_text(Context *context, Digest digest) {
  return string_format(context, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}
