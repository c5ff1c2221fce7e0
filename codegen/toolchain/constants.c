// Has a package write its constants straight to their place, and adds what goes around them.
//
// `<name>_constants` ends with the record of frozen weights. Before that stand the constants, or
// else a copy of the header of the file that has them.
#include "codegen/toolchain/constants.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/core/pages.h"
#include "runtime/core/weights_file.h"
#include "support/text.h"

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, LARGE_BYTES = 64 << 20 };

struct ConstantsFile {
  Context *context;
  const char *path;
  int descriptor;
  int64_t start;
  bool wants_huge_pages;
  bool has_digest;
  _Atomic uint64_t digest[2]; // The sum of those of the writes, which come in any order.
};

// The system caches a file in pages no larger than the writes that made them, and the program will
// map the pages that it finds. So each huge page of the stretch is brought into being first.
static void prepare_huge_pages(int descriptor, int64_t start, int64_t end) {
  for (int64_t at = start / HUGE_PAGE * HUGE_PAGE; at < end; at += HUGE_PAGE) {
    char *page = mmap(NULL, HUGE_PAGE, PROT_READ, MAP_SHARED, descriptor, at);
    if (page != MAP_FAILED) {
      madvise(page, HUGE_PAGE, MADV_HUGEPAGE);
      madvise(page, HUGE_PAGE, MADV_RANDOM);
      madvise(page, 1, SNUG_POPULATE_READ);
      munmap(page, HUGE_PAGE);
    }
  }
}

int constants_write(ConstantsFile *file, int64_t offset, const void *data, int64_t bytes) {
  if (file->has_digest) {
    Digest digest = {.low = (uint64_t)offset};
    digest_bytes(&digest, data, (size_t)bytes);
    file->digest[0] += digest.low;
    file->digest[1] += digest.high;
  }
  if (file->wants_huge_pages) {
    prepare_huge_pages(file->descriptor, file->start + offset, file->start + offset + bytes);
  }
  for (int64_t done = 0; done < bytes;) {
    ssize_t count = pwrite(file->descriptor, (const char *)data + done, (size_t)(bytes - done),
                           file->start + offset + done);
    if (count <= 0) {
      return count == 0 ? EIO : errno;
    }
    done += count;
  }
  return 0;
}

void constants_fail(const ConstantsFile *file, int failure) {
  errno = failure;
  fail_on_file(file->context, "write the weights to", file->path);
}

static void write_or_fail(ConstantsFile *file, int64_t offset, const void *data, size_t bytes) {
  int failure = constants_write(file, offset, data, (int64_t)bytes);
  if (failure != 0) {
    constants_fail(file, failure);
  }
}

bool constants_are_large(const Package *package) {
  return !package->weights_path && package->constant_bytes >= LARGE_BYTES;
}

// Many constants start at a huge page, so that the system can map them with such pages. A few would
// only be made larger by that.
int64_t constants_alignment(const Package *package) {
  bool are_many = package->constant_bytes >= (int64_t)4 * HUGE_PAGE;
  return are_many && package->target.kind == TARGET_CPU ? HUGE_PAGE : CACHE_LINE;
}

static void close_file(void *resource) {
  const ConstantsFile *file = resource;
  if (file->descriptor >= 0) {
    close(file->descriptor);
  }
}

// The length is set first, since the constants may end with padding that nothing writes.
static ConstantsFile *file_open(const Package *package, const char *path, int64_t start,
                                int64_t bytes) {
  Context *context = package->cleanups->context;
  ConstantsFile *file = NEW(context, ConstantsFile);
  *file = (ConstantsFile){context, path, open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                          .start = start, .wants_huge_pages = start >= HUGE_PAGE};
  cleanups_add(package->cleanups, close_file, file);
  if (file->descriptor < 0 || ftruncate(file->descriptor, start + bytes) != 0) {
    constants_fail(file, errno);
  }
  return file;
}

static void file_finish(ConstantsFile *file) {
  int result = close(file->descriptor);
  file->descriptor = -1;
  if (result != 0) {
    constants_fail(file, errno);
  }
}

// Returns the record of frozen weights.
static Text save_weights_file(const Package *package, SnugWeightsHeader *header) {
  int64_t start = constants_alignment(package);
  ConstantsFile *file = file_open(package, package->weights_path, start, package->constant_bytes);
  file->has_digest = true;
  Text record = package->write_constants(package->writer, file);
  *header = (SnugWeightsHeader){.version = SNUG_WEIGHTS_VERSION,
                                .start = start,
                                .file_bytes = start + package->constant_bytes,
                                .digest = {file->digest[0], file->digest[1]}};
  memcpy(header->magic, SNUG_WEIGHTS_MAGIC, sizeof header->magic);
  write_or_fail(file, -start, header, sizeof *header);
  file_finish(file);
  return record;
}

int64_t constants_save(const Package *package, const char *path, int64_t start) {
  SnugWeightsHeader header;
  int64_t bytes = package->weights_path ? (int64_t)sizeof header : package->constant_bytes;
  ConstantsFile *file = file_open(package, path, start, bytes);
  Text record = package->weights_path ? save_weights_file(package, &header)
                                      : package->write_constants(package->writer, file);
  if (package->weights_path) {
    write_or_fail(file, 0, &header, sizeof header);
  }
  write_or_fail(file, bytes, record.bytes, record.length);
  file_finish(file);
  return bytes + (int64_t)record.length;
}

SourceFile constants_source(Context *context, const Package *package, const char *data_path) {
  const char *name = package->name;
  Text text = text_new(context);
  text_format(&text,
              "/* The model's constants, in pages that the system loads when they are read. */\n"
              "  .section " CONSTANTS_SECTION ", \"a\"\n"
              "  .balign %" PRId64 "\n"
              "  .globl %s_constants\n"
              "  .hidden %s_constants\n"
              "%s_constants:\n",
              package->weights_path ? CACHE_LINE : constants_alignment(package), name, name, name);
  if (data_path) {
    text_format(&text, "  .incbin %s\n  .balign 64\n", assembly_string(context, data_path));
  } else {
    text_format(&text, "  .zero %d\n", PLACEHOLDER_BYTES);
  }
  text_append(&text, "  .section .note.GNU-stack, \"\", %progbits\n");
  return (SourceFile){.path = string_format(context, "%s-constants.S", name),
                      .text = text_string(&text),
                      .length = text.length,
                      .part = PART_MODEL};
}
