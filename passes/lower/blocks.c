// Chooses the blocks of a product on a CPU, and their order, from its shape.
//
// Each thread starts on its own stretch of the blocks. So the outer side is the one that threads
// split, and they all read the whole of the other side's operand, which should be the smaller.
#include "passes/lower/lower.h"
#include "support/sizes.h"

enum {
  USUAL_COLUMNS = 256, // A block is usually up to this wide.
  NARROWEST = 64,
  MOST_COLUMNS = 1024,
  THIN_ROWS = 2,
  TALL = 6,
  FEW_BLOCKS = 8,
  BLOCKS_PER_THREAD = 32, // The last block leaves the other threads idle, so it should be short.
  SHORT_BLOCK = 1 << 19,  // Multiply-adds that take a few microseconds.
};

// Even blocks of whole microkernels, so that the last is not a few rows that read a whole panel.
// A right operand that the kernel packs by itself is packed for each block, so those are taller.
static int64_t block_rows(const Lowerer *lowerer, ProductSize size) {
  int64_t rows = size.rows;
  int64_t panel = size.kernel->tile_rows;
  int64_t usual = panel * FULL_SPEED_ROW_TILES;
  if (lowerer->limits->prefers_memory) {
    return lowerer->limits->has_short_blocks ? panel : usual;
  }
  // Panels without groups still have to be made into pairs.
  bool is_staged = size.kernel->stages_right && (!size.is_packed || size.kernel->packed_group == 0);
  usual *= is_staged || size.is_across ? TALL : 1;
  if (size.kernel->result == SNUG_I32 && size.is_packed) { // A call must outweigh its set-up.
    usual *= size_max(NARROWEST / size_round_up(size.columns, size.kernel->lanes), 1);
  }
  int64_t count = size_max(size_add(rows, usual / 2) / usual, 1);
  if (size.kernel->left != SNUG_F32 || size.kernel->right != SNUG_F32 || count > FEW_BLOCKS ||
      rows < usual) {
    return size_round_up(size_max(size_ceil_divide(rows, count), 1), panel);
  }
  // So few have to come out even among the threads. A tile of f32 that is a row short is as quick.
  int64_t threads = lowerer->sharing ? 1 : lowerer->target->max_threads;
  int64_t others = size_multiply(size.batch, size_ceil_divide(size.columns, NARROWEST));
  int64_t even = size_round_up(count, threads);
  bool is_uneven = others < 2 * threads || (others < 4 * threads && others % threads != 0);
  count = is_uneven && rows / even >= usual / 2 ? even : count;
  return size_ceil_divide(rows, count);
}

// The rows of a plain operand are streams from memory, which should be long, and a staged one
// is copied for each block. A few rows read each panel as a stream, fastest two at a time.
static int64_t block_columns(const Lowerer *lowerer, ProductSize size, int64_t rows) {
  const Target *target = lowerer->target;
  if (lowerer->limits->has_narrow_blocks) {
    return size.kernel->tile_columns;
  }
  int64_t other_blocks = size_multiply(size.batch, size_ceil_divide(size.rows, rows));
  int64_t column_work = size_multiply(size_min(size.rows, rows), size.depth);
  int64_t blocks = size.is_staged ? BLOCKS_PER_THREAD / 8 : BLOCKS_PER_THREAD;
  int64_t wanted =
      (size.is_packed ? blocks : 1) * (int64_t)(lowerer->sharing ? 1 : target->max_threads);
  int64_t block =
      (size.is_packed && !size.is_staged) || size.is_across || lowerer->limits->prefers_memory
          ? USUAL_COLUMNS
          : MOST_COLUMNS;
  // Tall blocks are few, and lose little by being narrow. A last, partial one evens out no work.
  while (size.kernel->stages_right && size.rows > size.kernel->tile_rows && wanted > 1 &&
         block > (size.columns % block == 0 ? USUAL_COLUMNS : NARROWEST) &&
         size_multiply(other_blocks, size.columns / block) < wanted * TALL) {
    block /= 2;
  }
  while (block > (size.rows <= THIN_ROWS ? 2 * NARROWEST : NARROWEST) &&
         size_multiply(block, size_max(column_work, size_multiply(size.depth, 8))) > SHORT_BLOCK &&
         size_multiply(other_blocks, size_ceil_divide(size.columns, block)) < wanted) {
    block /= 2;
  }
  // The few wide blocks of a narrow operand that is not packed come in equal shares.
  int64_t count = size_ceil_divide(size.columns, block);
  if (!size.is_packed && !size.is_across && size.kernel->right != size.kernel->result &&
      other_blocks == 1 && count > wanted) {
    block = size_round_up(size_ceil_divide(size.columns, size_round_up(count, wanted)), NARROWEST);
  }
  return block;
}

// Threads that split the rows each read all of the right operand. Threads that split the columns
// read all of the left one, and leave the result to be passed between their caches for the next
// kernel, which most likely splits rows.
static bool splits_rows(const Lowerer *lowerer, ProductSize size, Blocks blocks) {
  const Target *target = lowerer->target;
  int64_t right = size_multiply(size.columns, size.depth);
  int64_t right_bytes = size_multiply(right, snug_element_bytes(size.kernel->result));
  if (size.rows > size.columns) { // A third of the last cache is left for the rest.
    return right_bytes < target->last_cache_bytes * 2 / 3;
  }
  return size.is_packed && right_bytes <= 2 * target->cache_bytes && size.rows > blocks.rows &&
         (size_multiply(size.rows, size.depth + size.columns) > right ||
          size.columns / NARROWEST / 2 < target->max_threads);
}

Blocks product_blocks(const Lowerer *lowerer, ProductSize size) {
  if (size.kernel->block_rows > 0) {
    int64_t rows =
        size.kernel->block_rows / (lowerer->limits->has_short_blocks ? FULL_SPEED_ROW_TILES : 1);
    int64_t columns = lowerer->limits->has_narrow_blocks ? NARROWEST : size.kernel->block_columns;
    return (Blocks){rows, columns, false};
  }
  int64_t rows = block_rows(lowerer, size);
  Blocks blocks = {rows, block_columns(lowerer, size, rows), false};
  blocks.are_rows_outer = splits_rows(lowerer, size, blocks);
  return blocks;
}
