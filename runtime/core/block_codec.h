// Between the words of one quantised block, its fields as plain arrays, and its weights.
//
// These functions define the form that block_format.h describes. The readers of files and the
// interpreter call them; kernels decode in registers.
#ifndef SNUG_CORE_BLOCK_CODEC_H
#define SNUG_CORE_BLOCK_CODEC_H

#include "runtime/core/block_format.h"

typedef struct SnugBlockFields {
  // By the field and then the span or the group. A scale or a min is given by its bits.
  uint32_t header[SNUG_HEADER_FIELDS][SNUG_LONGEST_BLOCK / SNUG_SHORTEST_GROUP];
  uint8_t codes[SNUG_LONGEST_BLOCK];
} SnugBlockFields;

// The format, whose `length` need not be set, with the blocks that store rows of `depth` weights in
// the fewest words. Where no block divides the depth, the caller pads the last of each row.
SnugBlockFormat snug_format_for_depth(SnugBlockFormat format, int64_t depth);

// Writes snug_block_words(format) words. Each entry and each code fits its bits.
void snug_block_encode(const SnugBlockFormat *format, const SnugBlockFields *fields,
                       uint32_t *words);

// Each of these two writes `format->length` weights.
void snug_block_evaluate(const SnugBlockFormat *format, const SnugBlockFields *fields,
                         float *weights);
void snug_block_decode(const SnugBlockFormat *format, const uint32_t *words, float *weights);

#endif
