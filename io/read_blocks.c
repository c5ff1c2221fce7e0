// Reads a quantised tensor without widening it: the file's blocks become Snug's, which have the
// same codes and scales in another order.
#include <stdlib.h>
#include <string.h>

#include "io/directory.h"
#include "io/gguf_types.h"
#include "runtime/core/scalar.h"

// So many of Snug's blocks are made from one read, whose bytes then stay in the CPU's cache.
enum { PIECE_BLOCKS = 1024 };

SnugBlockFormat snug_file_block_format(const SnugFile *file, const SnugFileTensor *tensor) {
  return snug_format_for_depth(file->stored[tensor->index].extent.quantized->format,
                               tensor->shape.axes[tensor->shape.rank - 1]);
}

bool snug_file_block_shape(const SnugFile *file, const SnugFileTensor *tensor, SnugShape *shape) {
  *shape = tensor->shape;
  if (!tensor->is_quantized || snug_shape_count(shape) == 0 || shape->rank == SNUG_MAX_RANK) {
    return false;
  }
  SnugBlockFormat format = snug_file_block_format(file, tensor);
  shape->axes[shape->rank - 1] /= format.length;
  shape->axes[shape->rank++] = snug_block_words(&format);
  return true;
}

// A row is whole spans, so the format's blocks divide it, and need no padding.
bool snug_file_read_blocks(const SnugFile *file, const SnugFileTensor *tensor, int64_t first,
                           int64_t count, uint32_t *words, SnugIoError *error) {
  const SnugStored *stored = &file->stored[tensor->index];
  const SnugGgufType *type = stored->extent.quantized;
  SnugBlockFormat format = snug_file_block_format(file, tensor);
  int64_t block_words = snug_block_words(&format);
  int64_t block_bytes = (int64_t)(format.length / format.span) * type->bytes; // In the file.
  uint8_t *piece = malloc((size_t)(PIECE_BLOCKS * block_bytes));
  uint32_t *converted = malloc((size_t)(PIECE_BLOCKS * block_words) * sizeof *words);
  bool ok = piece != NULL && converted != NULL;
  if (!ok) {
    snug_io_no_memory(error);
  }
  for (int64_t at = first, end = first + count, taken = 0; ok && at < end; at += taken) {
    int64_t skipped = at % block_words;
    taken = snug_size_min(end - at, PIECE_BLOCKS * block_words - skipped);
    int64_t blocks = (skipped + taken + block_words - 1) / block_words;
    ok = snug_read_at(stored->part->descriptor,
                      stored->extent.offset + at / block_words * block_bytes, piece,
                      blocks * block_bytes, error);
    for (int64_t i = 0; ok && i < blocks; i++) {
      snug_gguf_convert(type, &format, piece + i * block_bytes, converted + i * block_words);
    }
    if (ok) {
      memcpy(words + (at - first), converted + skipped, (size_t)taken * sizeof *words);
    }
  }
  free(piece);
  free(converted);
  return ok || snug_locate_tensor(file, tensor, error);
}
