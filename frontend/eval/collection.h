// Lists and records. They never change, yet a copy with one item more or one item replaced takes
// constant time. A record is a list whose items have keys, in the order in which they were given.
#ifndef FRONTEND_EVAL_COLLECTION_H
#define FRONTEND_EVAL_COLLECTION_H

#include "frontend/eval/object.h"

// Copies the items.
Object list_new(Budget *budget, const Object *items, int count);
Object list_of_integers(Budget *budget, int64_t start, int64_t step, int count);
Object list_appended(Object list, Object item);

Object record_new(Budget *budget);

// The record with this key set, at the end if it is new.
Object record_with(Object record, const char *key, Object item);

// The key's position, or -1.
int record_find(Object record, const char *key);
const char *key_at(Object record, int position);

int count_of(Object collection);
int depth_of(Object collection); // At least the number of collections around any leaf.
Object item_at(Object collection, int position);
Object collection_with(Object collection, int position, Object item);

// A collection of the same kind, length and keys, with a copy of these items.
Object collection_like(Object collection, const Object *items);

#endif
