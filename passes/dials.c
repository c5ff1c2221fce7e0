// The table of the dials, and the table from their levels to the passes' limits.
#include "passes/dials.h"

#include <math.h>

const DialInfo all_dials[DIAL_COUNT] = {
    [DIAL_TILES] = {"tiles", "smaller tiles", 9},
    [DIAL_REGIONS] = {"regions", "wider regions in more parts", 10},
    [DIAL_RECOMPUTE] = {"recompute", "more recomputation", 10},
    [DIAL_SEGMENTS] = {"segments", "loops in shorter segments", 4},
    [DIAL_OFFLOAD] = {"offload", "more offload", 9},
};

Limits limits_at(Levels levels) {
  static const double resident_shares[] = {1, 0.75, 0.55, 0.4, 0.28, 0.18, 0.1, 0.05, 0, -1};
  int tiles = levels.of[DIAL_TILES];
  int recompute = levels.of[DIAL_RECOMPUTE];
  return (Limits){
      .prefers_memory = tiles > 0,
      .tile_divisor = 1 << (3 * tiles / 2),
      .length_divisor = 1 << tiles,
      .product_divisor = 1 << (tiles / 2),
      .parallel_divisor = 1 << tiles,
      .workspace_divisor = 1 << (2 * tiles),
      .has_narrow_blocks = tiles > 2,
      .has_short_blocks = tiles > 4,
      .private_bytes = tiles < all_dials[DIAL_TILES].last_level ? (16 << 20) >> tiles : -1,
      .repack_bytes = tiles > 0 ? (32 << 20) >> tiles : INT64_MAX,
      .wide_parts = 1 << levels.of[DIAL_REGIONS],
      .recompute_divisor = 1 << (2 * recompute),
      .recompute_share = pow(0.75, recompute),
      .recompute_price = 2 * recompute,
      .segments = 1 << (2 * levels.of[DIAL_SEGMENTS]),
      .resident_share = resident_shares[levels.of[DIAL_OFFLOAD]],
  };
}
