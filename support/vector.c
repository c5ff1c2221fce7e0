// Grows the storage of a vector; the macros of vector.h do the rest.
#include "support/vector.h"

#include <limits.h>
#include <string.h>

void *vector_make_room(Context *context, void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) {
    return items;
  }
  if (count > INT_MAX / 2) {
    fail_at(context, context->location, "a list has grown past %d items", count);
  }
  *capacity = count ? 2 * count : 2;
  void *larger = context_allocate(context, (size_t)*capacity, size);
  return count ? memcpy(larger, items, (size_t)count * size) : larger;
}
