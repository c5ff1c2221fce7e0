// Hash maps in the arena, from byte strings or pointers to pointers. A zeroed map is empty, and a
// missing key reads as null. Maps cannot be iterated, so no output depends on an address.
#ifndef SUPPORT_MAP_H
#define SUPPORT_MAP_H

#include "support/context.h"

typedef struct Map {
  struct MapSlot *slots;
  size_t count;
  size_t capacity;
} Map;

// One map takes one kind of key. Byte and string keys are copied.
void *map_get(const Map *map, const void *pointer);
void map_put(Context *context, Map *map, const void *pointer, const void *value);
void *map_get_bytes(const Map *map, const void *key, size_t length);
void map_put_bytes(Context *context, Map *map, const void *key, size_t length, const void *value);
void *map_get_string(const Map *map, const char *key);
void map_put_string(Context *context, Map *map, const char *key, const void *value);

uint64_t hash_bytes(const void *bytes, size_t length);

#endif
