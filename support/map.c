// Hash maps by open addressing with linear probing. The hash of a pointer is a bijection, so maps
// with pointer keys compare only hashes.
#include "support/map.h"

#include <string.h>

typedef struct MapSlot {
  uint64_t hash;
  const void *key;
  size_t length;
  const void *value;
} MapSlot;

static uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15U;
  return bits ^ (bits >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t length) {
  uint64_t hash = length;
  uint64_t word = 0;
  size_t at = 0;
  for (; at + sizeof word <= length; at += sizeof word) {
    memcpy(&word, (const char *)bytes + at, sizeof word);
    hash = mix(mix(hash) ^ word);
  }
  if (at < length) {
    word = 0;
    memcpy(&word, (const char *)bytes + at, length - at);
    hash = mix(mix(hash) ^ word);
  }
  return hash;
}

// The slot that holds the key, or the empty one where it belongs.
static MapSlot *find(const Map *map, uint64_t hash, const void *key, size_t length) {
  for (size_t at = hash;; at++) {
    MapSlot *slot = &map->slots[at & (map->capacity - 1)];
    if (!slot->key || (slot->hash == hash && slot->length == length &&
                       (length == 0 || memcmp(slot->key, key, length) == 0))) {
      return slot;
    }
  }
}

static void grow(Context *context, Map *map) {
  Map old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 8;
  map->slots = NEW_ARRAY(context, MapSlot, map->capacity);
  for (const MapSlot *slot = old.slots; old.capacity-- > 0; slot++) {
    if (slot->key) {
      *find(map, slot->hash, slot->key, slot->length) = *slot;
    }
  }
}

static void *get(const Map *map, uint64_t hash, const void *key, size_t length) {
  return map->count ? (void *)find(map, hash, key, length)->value : NULL;
}

static void put(Context *context, Map *map, MapSlot entry) {
  if (3 * map->count >= 2 * map->capacity) {
    grow(context, map);
  }
  MapSlot *slot = find(map, entry.hash, entry.key, entry.length);
  if (slot->key) {
    slot->value = entry.value;
    return;
  }
  *slot = entry;
  slot->key = context_copy(context, entry.key, entry.length, 1);
  map->count++;
}

void *map_get(const Map *map, const void *pointer) {
  return get(map, mix((uintptr_t)pointer), "", 0);
}

void map_put(Context *context, Map *map, const void *pointer, const void *value) {
  put(context, map, (MapSlot){mix((uintptr_t)pointer), "", 0, value});
}

void *map_get_bytes(const Map *map, const void *key, size_t length) {
  return get(map, hash_bytes(key, length), key, length);
}

void map_put_bytes(Context *context, Map *map, const void *key, size_t length, const void *value) {
  put(context, map, (MapSlot){hash_bytes(key, length), key, length, value});
}

void *map_get_string(const Map *map, const char *key) {
  return map_get_bytes(map, key, strlen(key));
}

void map_put_string(Context *context, Map *map, const char *key, const void *value) {
  map_put_bytes(context, map, key, strlen(key), value);
}
