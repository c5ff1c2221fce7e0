// Computes and compares the fingerprints of frozen weights.
//
// A fingerprint is an element type and a CRC-32, as in "f32 1c291ca3". That of computed floats goes
// on with a sketch: their norm, and their projections on a few fixed random directions. The
// distance between two sketches estimates that between the tensors, which tells rounding from a
// change. Its numbers are written as the bits of an f32, which no locale can alter.
#include "io/frozen.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"
#include "io/crc.h"
#include "io/random.h"
#include "io/saved.h"

enum { DIRECTIONS = 4, SKETCH_LENGTH = 1 + DIRECTIONS, RANGE_LENGTH = 8192 };

typedef struct WeightFingerprint {
  SnugElement element;
  uint32_t crc;
  bool has_sketch;
  double sketch[SKETCH_LENGTH]; // While it is being made, the first is the square of the norm.
  uint64_t random;
} WeightFingerprint;

static WeightFingerprint begin(SnugElement element, const SnugShape *shape, bool has_sketch) {
  SnugShortText axes = snug_shape_text(shape);
  uint32_t crc = snug_crc(0, axes.text, (int64_t)strlen(axes.text));
  return (WeightFingerprint){element, crc, has_sketch, .random = crc};
}

static void add(WeightFingerprint *print, const void *data, int64_t bytes) {
  print->crc = snug_crc(print->crc, data, bytes);
  int64_t count = print->has_sketch ? bytes / snug_element_bytes(print->element) : 0;
  for (int64_t i = 0; i < count; i++) {
    double value = snug_load_float(print->element, data, i);
    uint64_t bits = snug_next_random(&print->random);
    print->sketch[0] += value * value;
    for (int direction = 1; direction <= DIRECTIONS; direction++, bits >>= 16) {
      print->sketch[direction] += value * (int16_t)bits * 0x1p-15;
    }
  }
}

static SnugShortText finish(WeightFingerprint print) {
  SnugShortText text =
      snug_short_text("%s %08" PRIx32, snug_element_name(print.element), print.crc);
  print.sketch[0] = sqrt(print.sketch[0]);
  for (int i = 0; print.has_sketch && i < SKETCH_LENGTH; i++) {
    uint32_t bits = 0;
    snug_store_float(SNUG_F32, &bits, 0, print.sketch[i]);
    text = snug_short_text("%s %08" PRIx32, text.text, bits);
  }
  return text;
}

// What is not a fingerprint agrees with nothing.
static bool parse(const char *text, WeightFingerprint *print) {
  for (int element = 0; element < SNUG_ELEMENT_COUNT; element++) {
    size_t length = strlen(snug_element_name(element));
    if (strncmp(text, snug_element_name(element), length) != 0 || text[length] != ' ') {
      continue;
    }
    char *rest = NULL;
    *print = (WeightFingerprint){element, .crc = (uint32_t)strtoul(text + length, &rest, 16)};
    print->has_sketch = *rest != '\0' && snug_element_is_float(element);
    for (int i = 0; print->has_sketch && i < SKETCH_LENGTH; i++) {
      uint32_t bits = (uint32_t)strtoul(rest, &rest, 16);
      print->sketch[i] = snug_load_float(SNUG_F32, &bits, 0);
    }
    return *rest == '\0';
  }
  return false;
}

SnugShortText snug_fingerprint(const SnugTensor *tensor, bool is_computed) {
  WeightFingerprint print =
      begin(tensor->element, &tensor->shape, is_computed && snug_element_is_float(tensor->element));
  add(&print, tensor->data, snug_shape_bytes(&tensor->shape, tensor->element));
  return finish(print);
}

bool snug_fingerprint_by_ranges(SnugElement element, const SnugShape *shape, SnugRangeReader *read,
                                void *data, SnugShortText *fingerprint, SnugIoError *error) {
  WeightFingerprint print = begin(element, shape, false);
  double range[RANGE_LENGTH]; // No element is larger.
  bool ok = true;
  for (int64_t first = 0, end = snug_shape_count(shape); ok && first < end; first += RANGE_LENGTH) {
    int64_t count = end - first < RANGE_LENGTH ? end - first : RANGE_LENGTH;
    ok = read(data, first, count, range, error);
    add(&print, range, ok ? count * snug_element_bytes(element) : 0);
  }
  *fingerprint = finish(print);
  return ok;
}

// As a share of the norm: one rounding to 16 bits, or the errors of a formula in f32.
static double tolerance_of(SnugElement element) {
  return element == SNUG_BF16 ? 0x1p-8 : element == SNUG_F16 ? 0x1p-11 : 0x1p-17;
}

static bool are_close(const WeightFingerprint *first, const WeightFingerprint *second) {
  double distance = 0;
  for (int i = 0; i < SKETCH_LENGTH; i++) {
    distance = hypot(distance, first->sketch[i] - second->sketch[i]);
  }
  double tolerance = fmax(tolerance_of(first->element), tolerance_of(second->element));
  return distance < tolerance * fmin(first->sketch[0], second->sketch[0]);
}

bool snug_fingerprints_agree(const char *first, const char *second) {
  WeightFingerprint one;
  WeightFingerprint other;
  return parse(first, &one) && parse(second, &other) &&
         ((one.element == other.element && one.crc == other.crc) ||
          (one.has_sketch && other.has_sketch && are_close(&one, &other)));
}

static bool add_piece(void *print, const SnugFileTensor *tensor, int64_t offset, const void *data,
                      int64_t bytes, SnugIoError *error) {
  (void)tensor;
  (void)offset;
  (void)error;
  add(print, data, bytes);
  return true;
}

bool snug_fingerprint_in_file(const SnugFile *file, const SnugFileTensor *tensor,
                              SnugElement element, bool is_computed, SnugShortText *fingerprint,
                              SnugIoError *error) {
  WeightFingerprint print =
      begin(element, &tensor->shape, is_computed && snug_element_is_float(element));
  bool ok = snug_file_deliver(file, tensor, element, add_piece, &print, error);
  *fingerprint = finish(print);
  return ok;
}

bool snug_fingerprint_fits(const char *fingerprint, const SnugFile *file,
                           const SnugFileTensor *tensor, bool *fits, SnugIoError *error) {
  WeightFingerprint print;
  *fits = parse(fingerprint, &print) && snug_file_check(file, tensor, print.element, error);
  if (!*fits) {
    return true;
  }
  SnugShortText found;
  bool ok = snug_fingerprint_in_file(file, tensor, print.element, print.has_sketch, &found, error);
  *fits = snug_fingerprints_agree(fingerprint, found.text);
  return ok;
}

SnugShortText snug_frozen_key(const char *name) {
  enum { LONGEST_NAME = 256 };
  size_t length = strlen(name);
  return length <= LONGEST_NAME
             ? snug_short_text(SNUG_FROZEN_KEY ".%s", name)
             : snug_short_text(SNUG_FROZEN_KEY ".%08" PRIx32, snug_crc(0, name, (int64_t)length));
}

const char *snug_frozen_find(const SnugFile *file, const char *name, const char *file_name) {
  const char *found = snug_file_metadata(file, snug_frozen_key(name).text);
  return found == NULL && file_name != NULL ? snug_frozen_find(file, file_name, NULL) : found;
}

bool snug_frozen_refuse(const SnugFile *file, SnugNames weights, const char *seed,
                        SnugIoError *error) {
  snug_io_fail(error, "%s: it belongs to other frozen weights; compile with %s",
               snug_file_path(file),
               snug_file_metadata(file, SNUG_VERSION_KEY) != NULL
                   ? "the --weights and the initial values that it was saved with"
                   : "it as --weights, since loading changes only what an entry assigns");
  const char *saved_seed = snug_file_metadata(file, SNUG_FROZEN_SEED_KEY);
  if (saved_seed != NULL && *seed != '\0' && strcmp(seed, saved_seed) != 0) {
    snug_io_append(error, ", and with --seed %s", saved_seed);
  }
  return snug_io_list(error, weights, "weights that differ");
}
