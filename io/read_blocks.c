// Reads a quantised tensor without widening it: the file's blocks become Snug's, which have the
// same codes and scales in another order.
#include <stdlib.h>

#include "io/directory.h"
#include "io/gguf_types.h"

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
bool snug_file_read_blocks(const SnugFile *file, const SnugFileTensor *tensor, uint32_t *words,
                           SnugIoError *error) {
  const SnugStored *stored = &file->stored[tensor->index];
  const SnugGgufType *type = stored->extent.quantized;
  SnugBlockFormat format = snug_file_block_format(file, tensor);
  int block_words = snug_block_words(&format);
  int64_t block_bytes = (int64_t)(format.length / format.span) * type->bytes; // In the file.
  int64_t piece_bytes = PIECE_BLOCKS * block_bytes;
  uint8_t *piece = malloc((size_t)piece_bytes);
  if (piece == NULL) {
    return snug_io_no_memory(error);
  }
  bool ok = true;
  for (int64_t done = 0; ok && done < stored->extent.stored_bytes; done += piece_bytes) {
    int64_t left = stored->extent.stored_bytes - done;
    int64_t bytes = left < piece_bytes ? left : piece_bytes;
    ok = snug_read_at(stored->part->descriptor, stored->extent.offset + done, piece, bytes, error);
    for (int64_t at = 0; ok && at < bytes; at += block_bytes, words += block_words) {
      snug_gguf_convert(type, &format, piece + at, words);
    }
  }
  free(piece);
  return ok || snug_locate_tensor(file, tensor, error);
}
