// Turns ids into text, one at a time. A token's spelling goes through the decoder's steps, and the
// step that deals in bytes holds them back until it knows what characters they are.
#include <ctype.h>
#include <stdlib.h>

#include "runner/tokenizer/pipeline.h"

#define REPLACEMENT_CHARACTER SNUG_LITERAL("\xEF\xBF\xBD")

// One step's work on one token.
typedef struct Turn {
  SnugDecoder *decoder;
  SnugString pattern;
  SnugString input; // Empty at the end of the text.
  bool is_end;
  char *output;
  size_t length;
} Turn;

static void put(Turn *turn, SnugString text) {
  memcpy(turn->output + turn->length, text.bytes, text.length);
  turn->length += text.length;
}

static void put_from(Turn *turn, size_t start) {
  put(turn, snug_slice(turn->input, start, turn->input.length));
}

static void replace(Turn *turn, SnugString replacement) {
  for (size_t at = 0; at < turn->input.length;) {
    bool is_match = snug_has_prefix(snug_slice(turn->input, at, turn->input.length), turn->pattern);
    put(turn, is_match ? replacement : snug_slice(turn->input, at, at + 1));
    at += is_match ? turn->pattern.length : 1;
  }
}

static void join(Turn *turn, bool is_first) {
  bool is_inside = turn->pattern.length > 0 && snug_has_prefix(turn->input, turn->pattern);
  if (!is_first && !is_inside) {
    put(turn, SNUG_LITERAL(" "));
  }
  put_from(turn, is_inside && !is_first ? turn->pattern.length : 0);
}

// Returns whether the token ends a word.
static bool end_word(Turn *turn, bool follows_word) {
  size_t length = turn->input.length;
  size_t stem = length >= turn->pattern.length ? length - turn->pattern.length : length;
  bool is_end = snug_has_prefix(snug_slice(turn->input, stem, length), turn->pattern);
  put(turn, follows_word ? SNUG_LITERAL(" ") : SNUG_LITERAL(""));
  put(turn, snug_slice(turn->input, 0, is_end ? stem : length));
  return is_end;
}

// Returns how many more times the pattern is to be stripped.
static uint32_t strip(Turn *turn, uint32_t times) {
  for (; times > 0 && snug_has_prefix(turn->input, turn->pattern); times--) {
    turn->input = snug_slice(turn->input, turn->pattern.length, turn->input.length);
  }
  put_from(turn, 0);
  return turn->input.length > 0 ? 0 : times;
}

// Writes the held bytes, and one U+FFFD for each start of a character that does not go on.
static void release(Turn *turn, bool keeps_unfinished) {
  SnugDecoder *decoder = turn->decoder;
  SnugString rest = {decoder->held, decoder->held_count};
  while (rest.length > 0) {
    size_t length = snug_plausible_bytes(rest);
    bool is_whole = length == snug_character_bytes(rest.bytes[0]);
    if (!is_whole && length == rest.length && keeps_unfinished) {
      break;
    }
    put(turn, is_whole ? snug_slice(rest, 0, length) : REPLACEMENT_CHARACTER);
    rest = snug_slice(rest, length > 0 ? length : 1, rest.length);
  }
  memmove(decoder->held, rest.bytes, rest.length);
  decoder->held_count = rest.length;
}

static void hold(Turn *turn, int byte) {
  if (turn->decoder->held_count == SNUG_HELD_BYTES) {
    release(turn, true);
  }
  turn->decoder->held[turn->decoder->held_count++] = (char)byte;
}

// A token with a character that spells no byte, as an added one may have, stands for itself.
static void decode_spelled_bytes(Turn *turn) {
  const char *bytes = turn->input.bytes;
  bool is_spelled = true;
  for (size_t at = 0; at < turn->input.length; at += snug_character_bytes(bytes[at])) {
    is_spelled = is_spelled && snug_spelled_byte(snug_character(bytes + at)) >= 0;
  }
  for (size_t at = 0; at < turn->input.length;) {
    hold(turn, is_spelled ? snug_spelled_byte(snug_character(bytes + at)) : bytes[at]);
    at += is_spelled ? snug_character_bytes(bytes[at]) : 1;
  }
  release(turn, !turn->is_end);
}

// One invalid byte makes every byte of its run U+FFFD, so a run is held until it ends.
static void decode_byte_tokens(Turn *turn) {
  SnugDecoder *decoder = turn->decoder;
  const char *bytes = turn->input.bytes;
  if (turn->input.length == strlen("<0x00>") && snug_has_prefix(turn->input, SNUG_LITERAL("<0x")) &&
      isxdigit((uint8_t)bytes[3]) && isxdigit((uint8_t)bytes[4]) && bytes[5] == '>') {
    hold(turn, (int)strtol((char[]){bytes[3], bytes[4], '\0'}, NULL, 16));
    return;
  }
  SnugString run = {decoder->held, decoder->held_count};
  bool is_valid = snug_valid_bytes(run) == run.length;
  for (size_t i = 0; i < run.length; i++) {
    put(turn, is_valid ? snug_slice(run, i, i + 1) : REPLACEMENT_CHARACTER);
  }
  decoder->held_count = 0;
  put_from(turn, 0);
}

static void run_step(Turn *turn, const SnugStep *step, SnugString text, uint32_t *seen) {
  bool has_input = turn->input.length > 0;
  bool is_continuation = turn->decoder->decoding.is_continuation;
  bool is_first = *seen == 0 && !is_continuation;
  switch ((SnugDecoderKind)step->kind) {
  case SNUG_DECODER_REPLACE:
    replace(turn, step->option && !is_first ? turn->pattern : text);
    *seen |= has_input;
    break;
  case SNUG_DECODER_JOIN:
    join(turn, is_first || !has_input);
    *seen |= has_input;
    break;
  case SNUG_DECODER_END_WORD:
    *seen = has_input ? end_word(turn, *seen) : *seen;
    break;
  case SNUG_DECODER_STRIP:
    *seen = step->option - strip(turn, is_continuation ? 0 : step->option - *seen);
    break;
  case SNUG_DECODER_SPELLED_BYTES:
    decode_spelled_bytes(turn);
    break;
  case SNUG_DECODER_BYTE_TOKENS:
    decode_byte_tokens(turn);
    break;
  }
}

static SnugString run_steps(SnugTokenizer *tokenizer, SnugString piece, bool is_end) {
  const SnugTables *tables = tokenizer->tables;
  SnugDecoder *decoder = &tokenizer->decoder;
  for (uint32_t i = 0; i < tables->decoder.count; i++) {
    const SnugStep *step = SNUG_ITEMS(SnugStep, tables, tables->decoder) + i;
    Turn turn = {
        decoder, snug_tables_string(tables, step->pattern), piece, is_end, decoder->pieces[i % 2],
        0};
    run_step(&turn, step, snug_tables_string(tables, step->text), &decoder->seen[i]);
    piece = (SnugString){turn.output, turn.length};
  }
  return piece;
}

void snug_tokenizer_decode_begin(SnugTokenizer *tokenizer, SnugDecoding decoding) {
  SnugDecoder *decoder = &tokenizer->decoder;
  decoder->decoding = decoding;
  decoder->held_count = 0;
  memset(decoder->seen, 0, sizeof decoder->seen);
}

SnugString snug_tokenizer_decode(SnugTokenizer *tokenizer, int64_t id) {
  SnugString spelling = snug_tokenizer_spelling(tokenizer, id);
  if (spelling.bytes == NULL ||
      (tokenizer->decoder.decoding.skips_special && snug_tokenizer_is_special(tokenizer, id))) {
    return SNUG_LITERAL("");
  }
  return run_steps(tokenizer, spelling, false);
}

SnugString snug_tokenizer_decode_end(SnugTokenizer *tokenizer) {
  return run_steps(tokenizer, SNUG_LITERAL(""), true);
}
