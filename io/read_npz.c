// Lists the arrays of a .npz file, which is a zip archive of .npy files.
//
// A record at the end of an archive locates the central directory. That has a record for each
// member, which locates the member's local header, which the data follows. Zip64 adds a second end
// record, and an extra field on a member, for the numbers that are too large for their places.
#include <stdlib.h>
#include <string.h>

#include "io/directory.h"
#include "io/formats.h"

enum { ENCRYPTED_FLAG = 1, LONGEST_TAIL = SNUG_ZIP_END_BYTES + UINT16_MAX };

typedef struct Archive {
  SnugFile *file;
  uint64_t member_count;
  uint64_t directory_offset;
  uint64_t directory_bytes;
  uint64_t position; // Of the next record in the central directory.
  // The parts of variable length of the record at hand.
  uint8_t tail[LONGEST_TAIL];
  char name[UINT16_MAX + 1];
  uint8_t extra[UINT16_MAX];
} Archive;

typedef struct ZipEntry {
  uint64_t flags;
  uint64_t method;
  uint64_t crc;
  uint64_t stored_bytes;
  uint64_t bytes;
  uint64_t name_length;
  uint64_t offset;
} ZipEntry;

static bool corrupt(SnugIoError *error, const char *how) {
  return snug_io_fail(error, "the zip archive is corrupt: %s", how);
}

static bool lies_within(const SnugFile *file, uint64_t offset, uint64_t bytes) {
  return offset <= (uint64_t)file->bytes && bytes <= (uint64_t)file->bytes - offset;
}

static bool read_part(const Archive *archive, uint64_t offset, void *part, uint64_t bytes,
                      SnugIoError *error) {
  if (!lies_within(archive->file, offset, bytes)) {
    return corrupt(error, "a record lies beyond the end of the file");
  }
  return snug_read_at(archive->file->descriptor, (int64_t)offset, part, (int64_t)bytes, error);
}

static bool read_record(const Archive *archive, uint64_t offset, uint64_t signature,
                        uint8_t *record, uint64_t bytes, SnugIoError *error) {
  return read_part(archive, offset, record, bytes, error) &&
         (snug_little_endian(record, 4) == signature ||
          corrupt(error, "a record has the wrong signature"));
}

// Replaces the directory's place with that of the zip64 end record, if there is one.
static bool read_zip64_end(Archive *archive, uint64_t end_offset, SnugIoError *error) {
  uint8_t locator[SNUG_ZIP64_LOCATOR_BYTES];
  uint8_t end[SNUG_ZIP64_END_BYTES];
  if (end_offset < sizeof locator) {
    return true;
  }
  if (!read_part(archive, end_offset - sizeof locator, locator, sizeof locator, error)) {
    return false;
  }
  if (snug_little_endian(locator, 4) != SNUG_ZIP64_LOCATOR) {
    return true;
  }
  if (!read_record(archive, snug_little_endian(locator + 8, 8), SNUG_ZIP64_END, end, sizeof end,
                   error)) {
    return false;
  }
  archive->member_count = snug_little_endian(end + 32, 8);
  archive->directory_bytes = snug_little_endian(end + 40, 8);
  archive->directory_offset = snug_little_endian(end + 48, 8);
  return true;
}

// The end record is found by searching backwards, since a comment of any length may follow it.
static bool read_end(Archive *archive, SnugIoError *error) {
  SnugFile *file = archive->file;
  int64_t length = file->bytes < LONGEST_TAIL ? file->bytes : LONGEST_TAIL;
  int64_t start = file->bytes - length;
  if (!snug_read_at(file->descriptor, start, archive->tail, length, error)) {
    return false;
  }
  for (int64_t at = length - SNUG_ZIP_END_BYTES; at >= 0; at--) {
    const uint8_t *end = archive->tail + at;
    uint64_t comment_bytes = snug_little_endian(end + 20, 2);
    if (snug_little_endian(end, 4) == SNUG_ZIP_END &&
        comment_bytes <= (uint64_t)(length - at - SNUG_ZIP_END_BYTES)) {
      archive->member_count = snug_little_endian(end + 10, 2);
      archive->directory_bytes = snug_little_endian(end + 12, 4);
      archive->directory_offset = snug_little_endian(end + 16, 4);
      const char *comment = (const char *)end + SNUG_ZIP_END_BYTES;
      file->metadata = json_loadb(comment, comment_bytes, 0, NULL);
      return read_zip64_end(archive, (uint64_t)(start + at), error);
    }
  }
  return snug_io_fail(error, "the file is truncated: the zip archive has no directory at its end");
}

// The zip64 field holds, in a fixed order, just those numbers whose own places are all ones.
static bool apply_zip64_field(ZipEntry *member, const uint8_t *field, uint64_t bytes) {
  uint64_t *numbers[] = {&member->bytes, &member->stored_bytes, &member->offset};
  uint64_t at = 0;
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    if (*numbers[i] == UINT32_MAX) {
      if (at + 8 > bytes) {
        return false;
      }
      *numbers[i] = snug_little_endian(field + at, 8);
      at += 8;
    }
  }
  return true;
}

static bool apply_extra_fields(ZipEntry *member, const uint8_t *extra, uint64_t bytes) {
  for (uint64_t at = 0; at + 4 <= bytes;) {
    uint64_t length = snug_little_endian(extra + at + 2, 2);
    if (at + 4 + length > bytes) {
      return false;
    }
    if (snug_little_endian(extra + at, 2) == SNUG_ZIP64_EXTRA) {
      return apply_zip64_field(member, extra + at + 4, length);
    }
    at += 4 + length;
  }
  return true;
}

// Leaves the member's name in the archive.
static bool read_central(Archive *archive, ZipEntry *member, SnugIoError *error) {
  uint8_t record[SNUG_ZIP_CENTRAL_BYTES] = {0};
  if (!read_record(archive, archive->position, SNUG_ZIP_CENTRAL, record, sizeof record, error)) {
    return false;
  }
  *member = (ZipEntry){
      .flags = snug_little_endian(record + 8, 2),
      .method = snug_little_endian(record + 10, 2),
      .crc = snug_little_endian(record + 16, 4),
      .stored_bytes = snug_little_endian(record + 20, 4),
      .bytes = snug_little_endian(record + 24, 4),
      .name_length = snug_little_endian(record + 28, 2),
      .offset = snug_little_endian(record + 42, 4),
  };
  uint64_t name_offset = archive->position + sizeof record;
  uint64_t extra_offset = name_offset + member->name_length;
  uint64_t extra_bytes = snug_little_endian(record + 30, 2);
  archive->position = extra_offset + extra_bytes + snug_little_endian(record + 32, 2);
  archive->name[member->name_length] = '\0';
  return read_part(archive, name_offset, archive->name, member->name_length, error) &&
         read_part(archive, extra_offset, archive->extra, extra_bytes, error) &&
         (apply_extra_fields(member, archive->extra, extra_bytes) ||
          corrupt(error, "an extra field is cut short"));
}

// No CRC covers a name, so the local header's copy of it is the only check that it has.
static bool find_data(Archive *archive, const ZipEntry *member, SnugExtent *extent,
                      SnugIoError *error) {
  uint8_t record[SNUG_ZIP_LOCAL_BYTES] = {0};
  uint64_t name_offset = member->offset + sizeof record;
  if (!read_record(archive, member->offset, SNUG_ZIP_LOCAL, record, sizeof record, error) ||
      !read_part(archive, name_offset, archive->extra, member->name_length, error)) {
    return false;
  }
  if (snug_little_endian(record + 26, 2) != member->name_length ||
      memcmp(archive->extra, archive->name, member->name_length) != 0) {
    return corrupt(error, "a member has another name in the directory");
  }
  uint64_t offset = name_offset + member->name_length + snug_little_endian(record + 28, 2);
  if (!lies_within(archive->file, offset, member->stored_bytes) || member->bytes > INT64_MAX ||
      (member->method == SNUG_ZIP_STORED && (member->flags & ENCRYPTED_FLAG) == 0 &&
       member->bytes != member->stored_bytes)) {
    return corrupt(error, "a member has an impossible size");
  }
  *extent = (SnugExtent){
      .offset = (int64_t)offset,
      .stored_bytes = (int64_t)member->stored_bytes,
      .bytes = (int64_t)member->bytes,
      .deflated = member->method == SNUG_ZIP_DEFLATED,
      .has_crc = true,
      .crc = (uint32_t)member->crc,
  };
  return true;
}

static bool has_extension(const char *name, size_t length, const char *extension) {
  return length >= strlen(extension) && strcmp(name + length - strlen(extension), extension) == 0;
}

// It is read as it is stored, so its size is bounded by the file's.
static bool read_metadata(SnugFile *file, SnugExtent extent, SnugIoError *error) {
  if (extent.deflated || extent.bytes != extent.stored_bytes) {
    return snug_io_fail(error, SNUG_NPZ_METADATA " is compressed, so it is not as Snug wrote it");
  }
  char *text = malloc((size_t)extent.bytes + 1);
  if (text == NULL) {
    return snug_io_no_memory(error);
  }
  SnugStream *stream = snug_stream_open(file->descriptor, extent, error);
  bool ok = stream != NULL && snug_stream_read(stream, text, extent.bytes, error);
  json_decref(file->metadata);
  file->metadata = ok ? json_loadb(text, (size_t)extent.bytes, 0, NULL) : NULL;
  snug_stream_close(stream);
  free(text);
  return ok;
}

// Members other than arrays and the metadata are passed over.
static bool read_member(Archive *archive, SnugIoError *error) {
  ZipEntry member;
  SnugExtent extent = {0};
  if (!read_central(archive, &member, error) || !find_data(archive, &member, &extent, error)) {
    return false;
  }
  if (has_extension(archive->name, member.name_length, "data.pkl")) {
    return snug_io_fail(error, "this is a PyTorch checkpoint, which is a Python pickle; save its "
                               "tensors with safetensors.torch.save_file");
  }
  if (strcmp(archive->name, SNUG_NPZ_METADATA) == 0) {
    return read_metadata(archive->file, extent, error);
  }
  if (!has_extension(archive->name, member.name_length, ".npy")) {
    return true;
  }
  SnugStored *stored =
      snug_directory_add(archive->file, archive->name, member.name_length - strlen(".npy"), error);
  if (stored == NULL) {
    return false;
  }
  if ((member.flags & ENCRYPTED_FLAG) != 0) {
    return snug_directory_refuse(stored, error, "it is encrypted");
  }
  if (member.method != SNUG_ZIP_STORED && member.method != SNUG_ZIP_DEFLATED) {
    return snug_directory_refuse(stored, error,
                                 "zip compression method %d is not supported, only deflate",
                                 (int)member.method);
  }
  stored->extent = extent;
  return snug_npy_read_header(archive->file, stored, error) ||
         snug_io_locate(error, "tensor '%s'", stored->tensor.name);
}

static bool read_members(Archive *archive, SnugIoError *error) {
  archive->position = archive->directory_offset;
  for (uint64_t i = 0; i < archive->member_count; i++) {
    if (!read_member(archive, error)) {
      return false;
    }
  }
  if (archive->position - archive->directory_offset != archive->directory_bytes) {
    return corrupt(error, "the size of its directory does not match its number of members");
  }
  if (archive->member_count > 0 && archive->file->count == 0 && archive->file->metadata == NULL) {
    return snug_io_fail(error, "the zip archive holds no .npy arrays");
  }
  return true;
}

bool snug_npz_read_directory(SnugFile *file, SnugIoError *error) {
  Archive *archive = calloc(1, sizeof *archive);
  if (archive == NULL) {
    return snug_io_no_memory(error);
  }
  archive->file = file;
  bool ok = read_end(archive, error) && read_members(archive, error);
  free(archive);
  return ok;
}
