// Finds the placeholder among the headers of a 64-bit ELF file, and rewrites those headers.
#include "codegen/toolchain/append.h"

#include <ar.h>
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/sizes.h"

// An ELF file, or a member of an archive.
typedef struct ElfImage {
  Context *context;
  const char *path;
  int64_t base; // Where it starts in that file.
  Elf64_Ehdr header;
  Elf64_Shdr section; // The placeholder's.
  int64_t section_place;
  Elf64_Phdr segment; // The same, unless the image is an object.
  int64_t segment_place;
} ElfImage;

static bool read_part(const ElfImage *image, int64_t offset, void *data, size_t bytes) {
  int file = open(image->path, O_RDONLY | O_CLOEXEC);
  bool is_whole = pread(file, data, bytes, image->base + offset) == (ssize_t)bytes;
  close(file);
  return is_whole;
}

static void write_part(const ElfImage *image, int64_t offset, const void *data, size_t bytes) {
  int file = open(image->path, O_WRONLY | O_CLOEXEC);
  bool is_whole = pwrite(file, data, bytes, image->base + offset) == (ssize_t)bytes;
  if (close(file) != 0 || !is_whole) {
    fail_on_file(image->context, "write", image->path);
  }
}

static int64_t file_bytes(Context *context, const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) {
    fail_on_file(context, "read", path);
  }
  return status.st_size;
}

static bool read_section(ElfImage *image, int number) {
  image->section_place = (int64_t)(image->header.e_shoff + (size_t)number * sizeof(Elf64_Shdr));
  return read_part(image, image->section_place, &image->section, sizeof image->section);
}

// The section must hold nothing but the placeholder.
static bool find_section(ElfImage *image) {
  const Elf64_Ehdr *header = &image->header;
  if (!read_part(image, 0, &image->header, sizeof *header) ||
      memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || !read_section(image, header->e_shstrndx)) {
    return false;
  }
  int64_t names = (int64_t)image->section.sh_offset;
  for (int i = 0; i < header->e_shnum && read_section(image, i); i++) {
    char name[sizeof CONSTANTS_SECTION];
    if (read_part(image, names + image->section.sh_name, name, sizeof name) &&
        memcmp(name, CONSTANTS_SECTION, sizeof name) == 0) {
      return image->section.sh_size == PLACEHOLDER_BYTES;
    }
  }
  return false;
}

// The last segment to be loaded has the highest address, and must hold nothing but the section.
static bool find_segment(ElfImage *image) {
  for (int i = image->header.e_phnum - 1; i >= 0; i--) {
    image->segment_place = (int64_t)(image->header.e_phoff + (size_t)i * sizeof(Elf64_Phdr));
    if (read_part(image, image->segment_place, &image->segment, sizeof image->segment) &&
        image->segment.p_type == PT_LOAD) {
      return image->segment.p_vaddr == image->section.sh_addr &&
             image->segment.p_memsz == image->section.sh_size;
    }
  }
  return false;
}

static void move_section(ElfImage *image, FileRange range) {
  image->section.sh_offset = (Elf64_Off)(range.start - image->base);
  image->section.sh_size = (Elf64_Xword)range.bytes;
  write_part(image, image->section_place, &image->section, sizeof image->section);
}

FileRange append_to_program(const Package *package, const char *path) {
  Context *context = package->cleanups->context;
  ElfImage image = {context, path, .base = 0};
  if (!find_section(&image) || !find_segment(&image)) {
    return (FileRange){0};
  }
  int64_t alignment = size_max(constants_alignment(package), (int64_t)image.segment.p_align);
  FileRange range = {path, .start = size_round_up(file_bytes(context, path), alignment)};
  range.bytes = constants_save(package, path, range.start);
  move_section(&image, range);
  image.segment.p_offset = image.section.sh_offset;
  image.segment.p_filesz = image.segment.p_memsz = image.section.sh_size;
  write_part(&image, image.segment_place, &image.segment, sizeof image.segment);
  return range;
}

// A member's size has ten decimal digits. This leaves room for the rest of the object.
void append_check_archive(const Package *package) {
  static const int64_t most_bytes = INT64_C(9900000000);
  Context *context = package->cleanups->context;
  if (constants_are_large(package) && package->constant_bytes > most_bytes) {
    fail_with(context, STATUS_BAD_USAGE,
              "a static library can hold %s of weights, but the model has %s; give "
              "--external-weights",
              string_of_bytes(context, most_bytes),
              string_of_bytes(context, package->constant_bytes));
  }
}

static bool copy_range(FileRange from, FileRange to) {
  int source = open(from.path, O_RDONLY | O_CLOEXEC);
  int target = open(to.path, O_WRONLY | O_CLOEXEC);
  bool ok = ftruncate(target, to.start + to.bytes) == 0 && lseek(target, to.start, SEEK_SET) >= 0;
  for (off_t at = from.start, end = at + from.bytes; ok && at < end;) {
    ok = sendfile(target, source, &at, (size_t)(end - at)) > 0;
  }
  close(source);
  return close(target) == 0 && ok;
}

// Members take an even number of bytes.
void append_to_archive(Context *context, FileRange constants, const char *path,
                       const char *object) {
  int64_t object_bytes = size_round_up(file_bytes(context, object), 2);
  ElfImage image = {context, path, .base = file_bytes(context, path) - object_bytes};
  if (!find_section(&image)) {
    fail_internal(context, "the last member of '%s' is not the constants' object", path);
  }
  FileRange range = {path, image.base + size_round_up(object_bytes, PLACEHOLDER_BYTES),
                     size_round_up(constants.bytes, 2)};
  if (!copy_range(constants, range)) {
    fail_on_file(context, "write", path);
  }
  move_section(&image, range);
  struct ar_hdr member;
  const char *size = string_format(context, "%-10" PRId64, range.start + range.bytes - image.base);
  write_part(&image, (int64_t)offsetof(struct ar_hdr, ar_size) - (int64_t)sizeof member, size,
             sizeof member.ar_size);
}
