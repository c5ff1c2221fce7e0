// Persistent arrays. A changed copy of a long collection takes over the array and edits it in
// place, and the old version keeps only the difference. Programs seldom look at the old version
// again; if one does, that version rebuilds an array of its own.
#include "frontend/eval/collection.h"

#include <string.h>

// Shorter collections are simply copied, and their keys searched one by one.
enum { LONG_COLLECTION = 16 };

// Shared by a record and those that extend it; each uses as many as it has items.
typedef struct Keys {
  Vector(const char *) names;
  Map positions; // From a name after the first LONG_COLLECTION to its position.
} Keys;

struct Collection {
  Budget *budget;
  Keys *keys;
  int count;
  int capacity;
  int depth;
  int changed;   // The position at which `newer` differs, or `count` if it is just longer.
  Object *items; // Null once `newer` has taken them.
  Collection *newer;
  Object replaced; // This version's item at `changed`.
};

static void rebuild(Collection *collection) {
  int count = collection->count;
  Object *items = budget_allocate(collection->budget, count, sizeof(Object));
  bool *is_known = budget_allocate(collection->budget, count, sizeof(bool));
  const Collection *version = collection;
  for (; !version->items; version = version->newer) {
    budget_spend(collection->budget, 1);
    if (version->changed < count && !is_known[version->changed]) {
      items[version->changed] = version->replaced;
      is_known[version->changed] = true;
    }
  }
  for (int i = 0; i < count; i++) {
    items[i] = is_known[i] ? items[i] : version->items[i];
  }
  collection->items = items;
  collection->capacity = count;
}

static Object *items_of(Collection *collection) {
  if (!collection->items) {
    rebuild(collection);
  }
  return collection->items;
}

static void store(Collection *collection, int position, Object item) {
  collection->items[position] = item;
  if (is_collection(item) && item.collection->depth >= collection->depth) {
    collection->depth = item.collection->depth + 1;
    if (collection->depth > MAX_TREE_DEPTH) {
      FAIL(collection->budget, "lists and records are nested more than %d deep", MAX_TREE_DEPTH);
    }
  }
}

static Object *allocate_items(Budget *budget, int count, int capacity) {
  if (count > MAX_LIST_ITEMS) {
    FAIL(budget, "a list may have at most %d items", MAX_LIST_ITEMS);
  }
  return budget_allocate(budget, capacity, sizeof(Object));
}

static Object list_of_nones(Budget *budget, int count) {
  Collection *collection = budget_allocate(budget, 1, sizeof(Collection));
  *collection = (Collection){.budget = budget, .count = count, .capacity = count, .depth = 1};
  collection->items = allocate_items(budget, count, count);
  return (Object){.kind = OBJECT_LIST, .collection = collection};
}

Object list_new(Budget *budget, const Object *items, int count) {
  Object list = list_of_nones(budget, count);
  for (int i = 0; i < count; i++) {
    store(list.collection, i, items[i]);
  }
  return list;
}

Object list_of_integers(Budget *budget, int64_t start, int64_t step, int count) {
  Object list = list_of_nones(budget, count);
  for (int i = 0; i < count; i++) {
    store(list.collection, i, object_integer((int64_t)(start + (Integer)i * step)));
  }
  return list;
}

Object collection_like(Object collection, const Object *items) {
  Object like = list_new(collection.collection->budget, items, count_of(collection));
  like.kind = collection.kind;
  like.collection->keys = collection.collection->keys;
  return like;
}

// `position` may be the count, which appends.
Object collection_with(Object collection, int position, Object item) {
  Collection *old = collection.collection;
  const Object *items = items_of(old);
  Collection *new = budget_allocate(old->budget, 1, sizeof(Collection));
  *new = *old;
  new->count += position == old->count;
  if (old->count < LONG_COLLECTION || new->count > old->capacity) {
    new->capacity = old->count < LONG_COLLECTION ? new->count : 2 * new->count;
    new->items = allocate_items(old->budget, new->count, new->capacity);
    memcpy(new->items, items, (size_t)old->count * sizeof(Object));
  } else {
    old->changed = position;
    old->replaced = items[position];
    old->newer = new;
    old->items = NULL;
  }
  store(new, position, item);
  return (Object){.kind = collection.kind, .collection = new};
}

Object list_appended(Object list, Object item) {
  return collection_with(list, count_of(list), item);
}

int count_of(Object collection) {
  return collection.collection->count;
}

int depth_of(Object collection) {
  return collection.collection->depth;
}

Object item_at(Object collection, int position) {
  return items_of(collection.collection)[position];
}

Object record_new(Budget *budget) {
  Object record = list_new(budget, NULL, 0);
  record.kind = OBJECT_RECORD;
  record.collection->keys = budget_allocate(budget, 1, sizeof(Keys));
  return record;
}

const char *key_at(Object record, int position) {
  return record.collection->keys->names.items[position];
}

int record_find(Object record, const char *key) {
  const Keys *keys = record.collection->keys;
  for (int i = 0; i < count_of(record) && i < LONG_COLLECTION; i++) {
    if (strcmp(keys->names.items[i], key) == 0) {
      return i;
    }
  }
  const int *position = map_get_string(&keys->positions, key);
  return position && *position < count_of(record) ? *position : -1;
}

static void add_key(Budget *budget, Keys *keys, const char *key) {
  enum { BYTES_PER_KEY = 32, BYTES_PER_MAPPED_KEY = 160 };
  Context *context = budget->context;
  budget_reserve(budget, BYTES_PER_KEY);
  if (keys->names.count >= LONG_COLLECTION) {
    budget_reserve(budget, BYTES_PER_MAPPED_KEY + strlen(key));
    map_put_string(context, &keys->positions, key, COPY_ARRAY(context, int, &keys->names.count, 1));
  }
  PUSH(context, keys->names, key);
}

Object record_with(Object record, const char *key, Object item) {
  int position = record_find(record, key);
  if (position >= 0) {
    return collection_with(record, position, item);
  }
  Budget *budget = record.collection->budget;
  Keys *keys = record.collection->keys;
  if (keys->names.count != count_of(record)) {
    keys = budget_allocate(budget, 1, sizeof(Keys));
    for (int i = 0; i < count_of(record); i++) {
      add_key(budget, keys, key_at(record, i));
    }
  }
  add_key(budget, keys, key);
  Object longer = list_appended(record, item);
  longer.collection->keys = keys;
  return longer;
}
