// Digests by the 128-bit XXH3 of xxHash.
//
// Threads share the pieces of a large file, so reading it goes at about the speed of memory.
#include "codegen/toolchain/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "support/sizes.h"
#include "support/text.h"
#include "support/threads.h"

enum { BLOCK_BYTES = 128 << 10, PIECE_BYTES = 16 << 20, MOST_READERS = 8 };

typedef struct FileDigest {
  int file;
  int64_t piece_count;
  Digest *pieces;
  atomic_llong next_piece;
  atomic_int error; // The errno of a read that failed.
} FileDigest;

void digest_bytes(Digest *digest, const void *bytes, size_t length) {
  XXH128_hash_t both[] = {{digest->low, digest->high}, XXH3_128bits(bytes, length)};
  XXH128_hash_t hash = XXH3_128bits(both, sizeof both);
  *digest = (Digest){hash.low64, hash.high64};
}

void digest_string(Digest *digest, const char *string) {
  digest_bytes(digest, string, strlen(string));
}

void digest_strings(Digest *digest, Strings strings) {
  FOR_EACH (string, strings) {
    digest_string(digest, string);
  }
  digest_bytes(digest, &strings.count, sizeof strings.count);
}

static void digest_piece(FileDigest *scan, int64_t piece) {
  char block[BLOCK_BYTES];
  for (int64_t at = piece * PIECE_BYTES; at < (piece + 1) * PIECE_BYTES;) {
    ssize_t length = pread(scan->file, block, sizeof block, at);
    if (length < 0) {
      scan->error = errno;
    }
    if (length <= 0) {
      return;
    }
    digest_bytes(&scan->pieces[piece], block, (size_t)length);
    at += length;
  }
}

static void digest_pieces(void *data, int thread) {
  (void)thread;
  FileDigest *scan = data;
  for (int64_t piece = scan->next_piece++; piece < scan->piece_count; piece = scan->next_piece++) {
    digest_piece(scan, piece);
  }
}

void digest_file(Context *context, Digest *digest, const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) {
    fail_on_file(context, "read", path);
  }
  FileDigest scan = {.piece_count = status.st_size / PIECE_BYTES + 1};
  scan.pieces = NEW_ARRAY(context, Digest, scan.piece_count);
  scan.file = open(path, O_RDONLY | O_CLOEXEC);
  if (scan.file < 0) {
    fail_on_file(context, "read", path);
  }
  threads_run((int)size_min(scan.piece_count, MOST_READERS), digest_pieces, &scan);
  close(scan.file);
  if (scan.error) {
    errno = scan.error;
    fail_on_file(context, "read", path);
  }
  digest_bytes(digest, scan.pieces, (size_t)scan.piece_count * sizeof(Digest));
}

const char *digest_text(Context *context, Digest digest) {
  return string_format(context, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}
