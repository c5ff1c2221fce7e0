// A tokenizer's file, which is JSON or GGUF, and after the last 0x1E byte a text for it.
#include <stdlib.h>
#include <string.h>

#include "compiler/tokenizer/build.h"
#include "runner/tokenizer/tables.h"
#include "runner/tokenizer/text.h"
#include "tests/fuzz/common/mutate.h"

enum { SEPARATOR = 0x1E, MOST_IDS = 64 };

typedef struct Trial {
  Cleanups cleanups;
  const char *path;
  SnugString text;
  SnugTokenizer *tokenizer;
  const SnugTables *tables;
  bool is_plain;
} Trial;

static void check_piece(SnugString piece) {
  if (snug_valid_bytes(piece) != piece.length) {
    fuzz_fail("a decoded piece is not whole UTF-8");
  }
}

static bool check_ids(void *data, const int32_t *ids, size_t count, int32_t type) {
  (void)type;
  const Trial *trial = data;
  for (size_t i = 0; i < count; i++) {
    if (ids[i] < 0 || ids[i] >= snug_tokenizer_size(trial->tokenizer)) {
      fuzz_fail("the id %d is out of range", ids[i]);
    }
    if (trial->is_plain && ids[i] != trial->tables->unknown &&
        snug_tokenizer_is_special(trial->tokenizer, ids[i])) {
      fuzz_fail("plain text became the special token %d", ids[i]);
    }
    check_piece(snug_tokenizer_decode(trial->tokenizer, ids[i]));
  }
  return true;
}

static void encode(Trial *trial, SnugString text) {
  SnugEncoding encodings[] = {
      {text, .uses_template = true},
      {text, .is_plain = true},
      {text, .plain_ranges = &(SnugByteRange){0, text.length}, 1},
  };
  for (int i = 0; i < COUNT_OF(encodings); i++) {
    trial->is_plain = i > 0;
    snug_tokenizer_encode(trial->tokenizer, &encodings[i], check_ids, trial);
  }
}

static void try_tokenizer(void *data) {
  Trial *trial = data;
  const TokenizerTables *tables = tokenizer_of_path(&trial->cleanups, trial->path);
  SnugTokenizer *tokenizer = trial->tokenizer = tokenizer_open(&trial->cleanups, tables);
  SnugString text = trial->text;
  trial->tables = tables->bytes;
  snug_tokenizer_decode_begin(tokenizer, (SnugDecoding){.skips_special = text.length % 2});
  for (size_t i = 0; i < text.length; i++) {
    check_piece(snug_tokenizer_decode(tokenizer, (uint8_t)text.bytes[i] % 32));
  }
  encode(trial, text);
  check_piece(snug_tokenizer_decode_end(tokenizer));

  SnugTokens tokens = {NEW_ARRAY(trial->cleanups.context, int32_t, text.length % MOST_IDS),
                       .capacity = text.length % MOST_IDS};
  snug_tokenizer_encode_into(tokenizer, &(SnugEncoding){text, text, .uses_template = true},
                             &tokens);

  if (text.length % 8 == 1) { // Repeated, to fill more than a window.
    size_t length = (SNUG_WINDOW_BYTES * 5 / 4 / text.length + 1) * text.length;
    char *repeated = NEW_ARRAY(trial->cleanups.context, char, length);
    for (size_t at = 0; at < length; at += text.length) {
      memcpy(repeated + at, text.bytes, text.length);
    }
    encode(trial, (SnugString){repeated, length});
  }
}

static bool is_gguf(const uint8_t *data, size_t size) {
  return size > 0 && data[0] == 'G';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const uint8_t *separator = memrchr(data, SEPARATOR, size);
  size_t file_bytes = separator ? (size_t)(separator - data) : size;
  FuzzPath path = fuzz_begin(is_gguf(data, size) ? "input.gguf" : "input.json", data, file_bytes);
  Context context = {0};
  Trial trial = {{.context = &context},
                 path.text,
                 .text = snug_slice((SnugString){(const char *)data, size},
                                    file_bytes + (separator != NULL), size)};
  context_try(&context, try_tokenizer, &trial);
  cleanups_run(&trial.cleanups, 0);
  context_destroy(&context);
  return 0;
}

// Half of the mutations leave the file as it is.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  static const char *const specials[] = {"[]",    "{}",    "null",        "\"\"",  "true",
                                         "false", "\" \"", "\"\\u0000\"", "\"a\"", NULL};
  const uint8_t *separator = memrchr(data, SEPARATOR, size);
  size_t kept = separator && seed % 2 ? (size_t)(separator - data) + 1 : 0;
  if (kept < room && (kept > 0 || is_gguf(data, size))) {
    return kept + LLVMFuzzerMutate(data + kept, size - kept, room - kept);
  }
  return mutate_text(data, size, room, seed, specials);
}
