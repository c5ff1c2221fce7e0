// Arrays that grow in the arena. A zeroed vector is empty.
#ifndef SUPPORT_VECTOR_H
#define SUPPORT_VECTOR_H

#include <stdlib.h>

#include "support/context.h"

#define Vector(T)                                                                                  \
  struct {                                                                                         \
    T *items;                                                                                      \
    int count;                                                                                     \
    int capacity;                                                                                  \
  }

// The item is evaluated first, so it may itself push to the vector.
#define PUSH(context, vector, ...)                                                                 \
  do {                                                                                             \
    __typeof__(*(vector).items) pushed_ = (__VA_ARGS__);                                           \
    (vector).items = vector_make_room(context, (vector).items, (vector).count, &(vector).capacity, \
                                      sizeof(__typeof__(pushed_)));                                \
    (vector).items[(vector).count++] = pushed_;                                                    \
  } while (0)

// `qsort` may not be given the null `items` of an empty vector.
#define SORT(vector, compare)                                                                      \
  ((vector).count > 1 ? qsort((void *)(vector).items, (size_t)(vector).count,                      \
                              sizeof(__typeof__(*(vector).items)), compare)                        \
                      : (void)0)

#define LAST(vector) ((vector).items[(vector).count - 1])

// Declares `item` as a copy of each item in turn. `break` and `continue` work as in any loop.
#define FOR_EACH(item, vector)                                                                     \
  for (int item##_at = 0, item##_go = 1; item##_go && item##_at < (vector).count;                  \
       item##_go = !item##_go, item##_at++)                                                        \
    for (__typeof__(*(vector).items) item = (vector).items[item##_at]; item##_go; item##_go = 0)

__attribute__((returns_nonnull)) void *vector_make_room(Context *context, void *items, int count,
                                                        int *capacity, size_t size);

#endif
