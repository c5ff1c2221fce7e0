// Sorts a stage's accesses by their addresses, and divides them into records.
#include "ir/records.h"

#include <stdlib.h>

#include "support/sizes.h"

typedef struct StridedAccess {
  int at;
  int operand;
  int base; // The id of the position without its constant.
  int64_t offset;
  const Dim *stride;
} StridedAccess;

typedef struct RecordFinder {
  Context *context;
  const Stage *stage;
  const Symbol *axis;
  int lanes;
  const bool *varies;
  Vector(StridedAccess) accesses;
} RecordFinder;

static void note_access(RecordFinder *finder, int at, Address address) {
  const Dim *position = address.position;
  const Dim *stride = stage_dim_stride(finder->stage, position, finder->axis, finder->varies);
  if (stride && !dim_is_in_kernel(stride) && (stride->low < 0 || stride->high > 1)) {
    int base = dim_offset(position, -position->constant)->id;
    PUSH(finder->context, finder->accesses,
         (StridedAccess){at, address.operand, base, position->constant, stride});
  }
}

static int compare_addresses(const void *first, const void *second) {
  const StridedAccess *a = first;
  const StridedAccess *b = second;
  if (a->operand != b->operand || a->base != b->base) {
    return a->operand != b->operand ? a->operand - b->operand : a->base - b->base;
  }
  return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset) : a->at - b->at;
}

// A field takes about as many shuffles as its stride. Past this, moving each lane is as quick.
static int short_stride(const RecordFinder *finder, const Dim *stride) {
  bool is_short =
      dim_is_constant(stride) && size_abs(stride->constant) <= size_max(finder->lanes / 2, 4);
  return is_short ? (int)stride->constant : 0;
}

// How many of the sorted accesses from `first` on make up a record.
static int record_length(const RecordFinder *finder, int first, bool allows_gaps) {
  const StridedAccess *accesses = finder->accesses.items + first;
  int stride = short_stride(finder, accesses->stride);
  int most = stride ? abs(stride) : finder->lanes;
  int length = 1;
  for (; first + length < finder->accesses.count; length++) {
    StridedAccess next = accesses[length];
    int64_t number = next.offset - accesses->offset;
    if (next.operand != accesses->operand || next.base != accesses->base || number >= most ||
        (!allows_gaps && number != length)) {
      break;
    }
  }
  return length;
}

static Field *find_fields(RecordFinder *finder, int count, bool allows_gaps) {
  enum { FEWEST_FOR_SQUARE = 4 };
  Field *fields = NEW_ARRAY(finder->context, Field, count);
  if (finder->accesses.count > 1) {
    qsort(finder->accesses.items, (size_t)finder->accesses.count, sizeof(StridedAccess),
          compare_addresses);
  }
  for (int first = 0, length = 0; first < finder->accesses.count; first += length) {
    const StridedAccess *record = finder->accesses.items + first;
    length = record_length(finder, first, allows_gaps);
    Field field = {.count = (int)(record[length - 1].offset - record->offset) + 1,
                   .leader = record->at,
                   .stride = short_stride(finder, record->stride)};
    for (int i = 1; i < length; i++) {
      field.leader = (int)size_min(field.leader, record[i].at);
    }
    for (int i = 0; i < length && (field.stride || length >= FEWEST_FOR_SQUARE); i++) {
      field.number = (int)(record[i].offset - record->offset);
      fields[record[i].at] = field;
    }
  }
  return fields;
}

static RecordFinder finder_new(Context *context, const Stage *stage, const Symbol *axis,
                               int lanes) {
  return (RecordFinder){context, stage, axis, lanes,
                        .varies = stage_dependence(context, stage, axis)};
}

Field *stage_loaded_fields(Context *context, const Stage *stage, const Symbol *axis, int lanes) {
  RecordFinder finder = finder_new(context, stage, axis, lanes);
  FOR_EACH (load, stage->instructions) {
    bool is_in_square =
        stage->has_squares && instruction_loads_square(&load, axis, LAST(stage->axes).symbol);
    if (load.kind == INSTRUCTION_LOAD && !is_in_square) {
      note_access(&finder, load_at, load.address);
    }
  }
  return find_fields(&finder, stage->instructions.count, true);
}

Field *stage_stored_fields(Context *context, const Stage *stage, const Symbol *axis, int lanes) {
  RecordFinder finder = finder_new(context, stage, axis, lanes);
  for (int at = 0; at < stage->stores.count - stage_total_count(stage); at++) {
    note_access(&finder, at, stage->stores.items[at].destination);
  }
  return find_fields(&finder, stage->stores.count, false);
}
