// Encodes a text or a pair as the template says, and truncates them.
#include "runner/tokenizer/pipeline.h"

// Sends one text through the stages, for at most `room` ids, and returns how many it gave.
static size_t run_stages(SnugTokenizer *tokenizer, SnugString text, size_t room) {
  for (uint32_t i = 0; i < tokenizer->tables->steps.count; i++) {
    SnugStage *stage = &tokenizer->stages[i];
    stage->held = 0;
    stage->done = 0;
    stage->state = 0;
  }
  tokenizer->room = room;
  tokenizer->has_left_start = false;
  tokenizer->is_stopped = tokenizer->error[0] != '\0';
  snug_stage_end(tokenizer->stages, text);
  snug_flush(tokenizer);
  return room - tokenizer->room;
}

// Some special tokens are sought in normalised text, where the plain ranges are no longer known.
// So a trial takes them out where they are written outside those ranges, and sees whether any
// more turn up. If none does, the usual search is safe. If one does, only the written ones count.
static SnugSearch choose_search(SnugTokenizer *tokenizer) {
  if (tokenizer->encoding.plain_range_count == 0 || !tokenizer->tables->has_normalized_special) {
    return SNUG_SEARCH_NORMALIZED;
  }
  tokenizer->search = SNUG_SEARCH_BOTH;
  tokenizer->has_found_normalized_special = false;
  tokenizer->sink = NULL;
  run_stages(tokenizer, tokenizer->encoding.text, SIZE_MAX);
  return tokenizer->has_found_normalized_special ? SNUG_SEARCH_RAW : SNUG_SEARCH_NORMALIZED;
}

static size_t encode_part(SnugTokenizer *tokenizer, const SnugEncoding *encoding, bool is_pair,
                          size_t room) {
  tokenizer->encoding = *encoding;
  if (is_pair) {
    tokenizer->encoding.text = encoding->pair;
    tokenizer->encoding.plain_range_count = 0;
  }
  SnugTokenSink *sink = tokenizer->sink;
  tokenizer->search = choose_search(tokenizer);
  tokenizer->sink = sink;
  return run_stages(tokenizer, tokenizer->encoding.text, room);
}

static bool check_text(SnugTokenizer *tokenizer, SnugString text, const char *name) {
  size_t valid = snug_valid_bytes(text);
  return valid == text.length ||
         snug_tokenizer_fail(tokenizer, "the %s is not UTF-8: it has the byte 0x%02X at offset %zu",
                             name, (uint8_t)text.bytes[valid], valid);
}

static bool check(SnugTokenizer *tokenizer, const SnugEncoding *encoding) {
  tokenizer->error[0] = '\0';
  size_t least = 0;
  for (size_t i = 0; i < encoding->plain_range_count; i++) {
    SnugByteRange range = encoding->plain_ranges[i];
    if (range.start < least || range.end < range.start || range.end > encoding->text.length) {
      return snug_tokenizer_fail(tokenizer, "the plain ranges must ascend, and lie in the text");
    }
    least = range.end;
  }
  return check_text(tokenizer, encoding->text, "text") &&
         check_text(tokenizer, encoding->pair, "second text");
}

static SnugArray template_of(const SnugTokenizer *tokenizer, const SnugEncoding *encoding) {
  return tokenizer->tables->templates[encoding->pair.bytes != NULL];
}

// `rooms` are the most ids of the text and of the pair. Returns whether either was cut short.
static bool fill_template(SnugTokenizer *tokenizer, const SnugEncoding *encoding,
                          const size_t *rooms, SnugTokenSink *sink, void *data) {
  SnugArray template = template_of(tokenizer, encoding);
  bool is_cut = false;
  tokenizer->sink = sink;
  tokenizer->sink_data = data;
  for (uint32_t i = 0; i < template.count && tokenizer->sink != NULL; i++) {
    SnugTemplatePart part = SNUG_ITEMS(SnugTemplatePart, tokenizer->tables, template)[i];
    tokenizer->type = part.type;
    if (part.id < 0) {
      bool is_pair = part.id == SNUG_PART_PAIR;
      encode_part(tokenizer, encoding, is_pair, rooms[is_pair]);
      is_cut = is_cut || tokenizer->is_stopped;
    } else if (encoding->uses_template && !sink(data, &part.id, 1, part.type)) {
      break;
    }
  }
  return is_cut;
}

bool snug_tokenizer_encode(SnugTokenizer *tokenizer, const SnugEncoding *encoding,
                           SnugTokenSink *sink, void *data) {
  if (check(tokenizer, encoding)) {
    fill_template(tokenizer, encoding, (size_t[]){SIZE_MAX, SIZE_MAX}, sink, data);
  }
  return tokenizer->error[0] == '\0';
}

static bool store(void *data, const int32_t *ids, size_t count, int32_t type) {
  SnugTokens *tokens = data;
  if (count > tokens->capacity - tokens->count) {
    tokens->is_truncated = true;
    return false;
  }
  memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
  for (size_t i = 0; tokens->types != NULL && i < count; i++) {
    tokens->types[tokens->count + i] = type;
  }
  tokens->count += count;
  return true;
}

// The shorter text gets up to half of the room, and the longer one the rest.
static void share_room(SnugTokenizer *tokenizer, const SnugEncoding *encoding, size_t room,
                       size_t *rooms) {
  tokenizer->sink = NULL;
  size_t first = encode_part(tokenizer, encoding, false, SIZE_MAX);
  size_t second = encode_part(tokenizer, encoding, true, first);
  bool is_second_shorter = second < first;
  rooms[is_second_shorter] = second < room / 2 ? second : room / 2;
  rooms[!is_second_shorter] = room - rooms[is_second_shorter];
}

bool snug_tokenizer_encode_into(SnugTokenizer *tokenizer, const SnugEncoding *encoding,
                                SnugTokens *tokens) {
  tokens->count = 0;
  tokens->is_truncated = false;
  if (!check(tokenizer, encoding)) {
    return false;
  }
  bool has_pair = encoding->pair.bytes != NULL;
  size_t own = encoding->uses_template ? template_of(tokenizer, encoding).count - 1 - has_pair : 0;
  if (own > tokens->capacity) {
    return snug_tokenizer_fail(tokenizer, "the template alone has %zu tokens, and the limit is %zu",
                               own, tokens->capacity);
  }
  size_t room = tokens->capacity - own;
  size_t rooms[] = {room, room};
  if (fill_template(tokenizer, encoding, rooms, store, tokens)) {
    tokens->is_truncated = true;
  }
  if (has_pair && tokens->is_truncated) {
    share_room(tokenizer, encoding, room, rooms);
    tokens->count = 0;
    fill_template(tokenizer, encoding, rooms, store, tokens);
  }
  return tokenizer->error[0] == '\0';
}
