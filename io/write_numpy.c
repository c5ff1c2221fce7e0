// Writes .npy files, and .npz files, which are zip archives of them.
//
// A member's size and CRC come before its data, so each array is encoded twice, first only to
// measure it. Nothing needs to be revisited, and a pipe is as good as a file. Every member uses
// zip64, so that large archives take no path of their own.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"
#include "io/crc.h"
#include "io/encoders.h"
#include "io/formats.h"

enum { PREAMBLE_BYTES = 10, HEADER_ALIGNMENT = 64, CHUNK_ELEMENTS = 4096 };
enum { ZIP64_VERSION = 45, MADE_ON_UNIX = 3 << 8, UTF8_FLAG = 1 << 11, JANUARY_1980 = 0x21 };

// Takes the bytes of an array, and either writes or measures them.
typedef struct NpyEncoder {
  SnugSink *sink; // Null to measure.
  uint64_t bytes;
  uint32_t crc;
} NpyEncoder;

typedef struct WrittenMember {
  const char *name;
  const char *extension;
  uint64_t offset;
  uint64_t bytes;
  uint64_t crc;
} WrittenMember;

static void encode_bytes(void *state, const void *data, int64_t bytes) {
  NpyEncoder *encoder = state;
  if (encoder->sink != NULL) {
    snug_sink_write(encoder->sink, data, bytes);
  } else {
    encoder->bytes += (uint64_t)bytes;
    encoder->crc = snug_crc(encoder->crc, data, bytes);
  }
}

static void encode_header(NpyEncoder *encoder, SnugElement element, const SnugShape *shape) {
  SnugShortText axes = snug_shape_text(shape);
  char header[sizeof axes.text + 2 * (size_t)HEADER_ALIGNMENT] = SNUG_NPY_MAGIC "\x01";
  int length = PREAMBLE_BYTES;
  length += snprintf(header + length, sizeof header - PREAMBLE_BYTES,
                     "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                     snug_element_bytes(element) == 1 ? '|' : '<', snug_numpy_type(element),
                     (int)strlen(axes.text) - 2, axes.text + 1, shape->rank == 1 ? "," : "");
  while ((length + 1) % HEADER_ALIGNMENT != 0) {
    header[length++] = ' ';
  }
  header[length++] = '\n';
  header[8] = (char)((length - PREAMBLE_BYTES) % 256);
  header[9] = (char)((length - PREAMBLE_BYTES) / 256);
  encode_bytes(encoder, header, length);
}

static void encode_widened(void *encoder, const void *data, int64_t bytes) {
  int64_t total = bytes / snug_element_bytes(SNUG_BF16);
  for (int64_t first = 0; first < total; first += CHUNK_ELEMENTS) {
    float chunk[CHUNK_ELEMENTS];
    int64_t count = total - first < CHUNK_ELEMENTS ? total - first : CHUNK_ELEMENTS;
    snug_convert(SNUG_BF16, (const uint16_t *)data + first, SNUG_F32, chunk, count);
    encode_bytes(encoder, chunk, count * (int64_t)sizeof *chunk);
  }
}

static bool encode_array(NpyEncoder *encoder, const SnugContents *contents,
                         const SnugTensor *tensor, SnugIoError *error) {
  bool widens = tensor->element == SNUG_BF16;
  encode_header(encoder, widens ? SNUG_F32 : tensor->element, &tensor->shape);
  return snug_encode_data(contents, tensor, widens ? encode_widened : encode_bytes, encoder, error);
}

bool snug_npy_write(SnugSink *sink, const SnugContents *contents, SnugIoError *error) {
  if (contents->tensor_count != 1) {
    return snug_io_misuse(error, "a .npy file holds one tensor, not %" PRId64,
                          contents->tensor_count);
  }
  return encode_array(&(NpyEncoder){.sink = sink}, contents, contents->tensors, error);
}

// The fields that a member's two records have in common. Its sizes are left to the zip64 field.
static void write_description(SnugSink *sink, const WrittenMember *member, int zip64_numbers) {
  snug_sink_number(sink, ZIP64_VERSION, 2);
  snug_sink_number(sink, UTF8_FLAG, 2);
  snug_sink_number(sink, SNUG_ZIP_STORED, 2);
  snug_sink_number(sink, 0, 2); // A fixed time and date make equal contents equal files.
  snug_sink_number(sink, JANUARY_1980, 2);
  snug_sink_number(sink, member->crc, 4);
  snug_sink_number(sink, UINT64_MAX, 8);
  snug_sink_number(sink, strlen(member->name) + strlen(member->extension), 2);
  snug_sink_number(sink, 4 + 8 * (uint64_t)zip64_numbers, 2);
}

static void write_name_and_extra(SnugSink *sink, const WrittenMember *member, int zip64_numbers) {
  const uint64_t numbers[] = {member->bytes, member->bytes, member->offset};
  snug_sink_write(sink, member->name, (int64_t)strlen(member->name));
  snug_sink_write(sink, member->extension, (int64_t)strlen(member->extension));
  snug_sink_number(sink, SNUG_ZIP64_EXTRA, 2);
  snug_sink_number(sink, 8 * (uint64_t)zip64_numbers, 2);
  for (int i = 0; i < zip64_numbers; i++) {
    snug_sink_number(sink, numbers[i], 8);
  }
}

static WrittenMember begin_member(SnugSink *sink, const char *name, const char *extension,
                                  NpyEncoder measure) {
  WrittenMember member = {name, extension, (uint64_t)snug_sink_offset(sink), measure.bytes,
                          measure.crc};
  snug_sink_number(sink, SNUG_ZIP_LOCAL, 4);
  write_description(sink, &member, 2);
  write_name_and_extra(sink, &member, 2);
  return member;
}

static bool write_member(SnugSink *sink, const SnugContents *contents, const SnugTensor *tensor,
                         WrittenMember *member, SnugIoError *error) {
  NpyEncoder measure = {0};
  if (!encode_array(&measure, contents, tensor, error)) {
    return false;
  }
  *member = begin_member(sink, tensor->name, ".npy", measure);
  return encode_array(&(NpyEncoder){.sink = sink}, contents, tensor, error);
}

static void write_central(SnugSink *sink, const WrittenMember *member) {
  snug_sink_number(sink, SNUG_ZIP_CENTRAL, 4);
  snug_sink_number(sink, MADE_ON_UNIX | ZIP64_VERSION, 2);
  write_description(sink, member, 3);
  snug_sink_number(sink, 0, 6);              // No comment, the first disk, no internal attributes.
  snug_sink_number(sink, 0100644U << 16, 4); // The mode of a regular file.
  snug_sink_number(sink, UINT32_MAX, 4);
  write_name_and_extra(sink, member, 3);
}

static void write_zip64_end(SnugSink *sink, uint64_t count, uint64_t start, uint64_t end) {
  snug_sink_number(sink, SNUG_ZIP64_END, 4);
  snug_sink_number(sink, SNUG_ZIP64_END_BYTES - 12, 8);
  snug_sink_number(sink, MADE_ON_UNIX | ZIP64_VERSION, 2);
  snug_sink_number(sink, ZIP64_VERSION, 2);
  snug_sink_number(sink, 0, 8); // The numbers of this disk and the directory's.
  snug_sink_number(sink, count, 8);
  snug_sink_number(sink, count, 8);
  snug_sink_number(sink, end - start, 8);
  snug_sink_number(sink, start, 8);

  snug_sink_number(sink, SNUG_ZIP64_LOCATOR, 4);
  snug_sink_number(sink, 0, 4);
  snug_sink_number(sink, end, 8);
  snug_sink_number(sink, 1, 4); // The number of disks.
}

static uint64_t at_most(uint64_t number, uint64_t limit) {
  return number < limit ? number : limit;
}

static void write_directory(SnugSink *sink, const WrittenMember *members, uint64_t count) {
  uint64_t start = (uint64_t)snug_sink_offset(sink);
  for (uint64_t i = 0; i < count; i++) {
    write_central(sink, &members[i]);
  }
  uint64_t end = (uint64_t)snug_sink_offset(sink);
  if (count > 0) { // NumPy knows an empty archive only if it begins with the plain end record.
    write_zip64_end(sink, count, start, end);
  }
  snug_sink_number(sink, SNUG_ZIP_END, 4);
  snug_sink_number(sink, 0, 4);
  snug_sink_number(sink, at_most(count, UINT16_MAX), 2);
  snug_sink_number(sink, at_most(count, UINT16_MAX), 2);
  snug_sink_number(sink, at_most(end - start, UINT32_MAX), 4);
  snug_sink_number(sink, at_most(start, UINT32_MAX), 4);
}

static bool write_archive(SnugSink *sink, const SnugContents *contents, const char *comment,
                          size_t comment_bytes, SnugIoError *error) {
  WrittenMember *members = calloc((size_t)contents->tensor_count + 1, sizeof *members);
  if (members == NULL) {
    return snug_io_no_memory(error);
  }
  uint64_t count = (uint64_t)contents->tensor_count;
  for (uint64_t i = 0; i < count; i++) {
    if (!write_member(sink, contents, &contents->tensors[i], &members[i], error)) {
      free(members);
      return false;
    }
  }
  if (comment_bytes > UINT16_MAX) {
    NpyEncoder measure = {0};
    encode_bytes(&measure, comment, (int64_t)comment_bytes);
    members[count++] = begin_member(sink, SNUG_NPZ_METADATA, "", measure);
    snug_sink_write(sink, comment, (int64_t)comment_bytes);
    comment_bytes = 0;
  }
  write_directory(sink, members, count);
  snug_sink_number(sink, comment_bytes, 2);
  snug_sink_write(sink, comment, (int64_t)comment_bytes);
  free(members);
  return true;
}

bool snug_npz_write(SnugSink *sink, const SnugContents *contents, SnugIoError *error) {
  for (int64_t i = 0; i < contents->tensor_count; i++) {
    const char *name = contents->tensors[i].name;
    if (strlen(name) + strlen(".npy") > UINT16_MAX) {
      return snug_io_fail(error, "the name '%.40s...' is too long for a .npz file", name);
    }
  }
  size_t length = 0;
  char *comment = snug_capture(snug_print_metadata, contents, &length);
  if (comment == NULL) {
    return snug_io_no_memory(error);
  }
  bool ok =
      write_archive(sink, contents, comment, contents->metadata_count > 0 ? length : 0, error);
  free(comment);
  return ok;
}
