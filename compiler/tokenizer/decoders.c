// Reads the decoder, whose steps act on one token at a time.
//
// Some decoders of `tokenizers` join the tokens, after which the others act on the whole text. Such
// a one is taken only if it does the same piece by piece.
#include <string.h>

#include "compiler/tokenizer/builder.h"

// An invalid byte becomes U+FFFD.
enum { REPLACEMENT_BYTES = 3, MOST_PIECE_BYTES = 1 << 20 };

static void add(TableBuilder *builder, SnugDecoderKind kind, SnugString pattern, SnugString text,
                uint32_t option) {
  if (pattern.length == 0 && (kind == SNUG_DECODER_REPLACE || kind == SNUG_DECODER_STRIP)) {
    tables_fail(builder, "the tokenizer's decoder has an empty pattern");
  }
  size_t bytes = builder->tables.piece_bytes;
  if (kind == SNUG_DECODER_SPELLED_BYTES || kind == SNUG_DECODER_BYTE_TOKENS) {
    bytes = REPLACEMENT_BYTES * (bytes + SNUG_HELD_BYTES);
  } else if (text.length > pattern.length) {
    bytes = bytes * text.length / pattern.length;
  }
  if (bytes >= MOST_PIECE_BYTES) {
    tables_fail(builder, "the tokenizer's decoder could make over 1 MiB of one token");
  }
  builder->tables.piece_bytes = (uint32_t)bytes + 1;
  SnugStep step = {kind, option, .pattern = tables_add_string(builder, pattern)};
  step.text = tables_add_string(builder, text);
  tables_add_step(builder, step);
}

static void add_replace(TableBuilder *builder, SnugString pattern, SnugString text) {
  if (builder->joins_tokens && pattern.length != snug_character_bytes(pattern.bytes[0])) {
    tables_fail(builder, "a decoder that replaces '%s' across tokens is not supported",
                pattern.bytes);
  }
  add(builder, SNUG_DECODER_REPLACE, pattern, text, false);
}

static void add_wordpiece(TableBuilder *builder, const json_t *decoder) {
  static const char *const cleanups[][2] = {{" .", "."},     {" ?", "?"},           {" !", "!"},
                                            {" ,", ","},     {" ' ", "'"},          {" n't", "n't"},
                                            {" 'm", "'m"},   {" do not", " don't"}, {" 's", "'s"},
                                            {" 've", "'ve"}, {" 're", "'re"}};
  add(builder, SNUG_DECODER_JOIN, tables_member(builder, decoder, "prefix", "##"), SNUG_LITERAL(""),
      0);
  for (int i = 0; i < COUNT_OF(cleanups) && tables_flag(decoder, "cleanup", true); i++) {
    add_replace(builder, (SnugString){cleanups[i][0], strlen(cleanups[i][0])},
                (SnugString){cleanups[i][1], strlen(cleanups[i][1])});
  }
}

static void add_metaspace(TableBuilder *builder, const json_t *decoder) {
  SnugString mark = tables_member(builder, decoder, "replacement", SPACE_MARK);
  bool has_prefix = false;
  tables_metaspace_rule(builder, decoder, &has_prefix);
  if (has_prefix) {
    add(builder, SNUG_DECODER_REPLACE, mark, SNUG_LITERAL(""), true);
  }
  add_replace(builder, mark, SNUG_LITERAL(" "));
}

static void add_strip(TableBuilder *builder, const json_t *decoder) {
  if (!builder->joins_tokens || json_integer_value(json_object_get(decoder, "stop")) != 0) {
    tables_fail(builder, "the decoder 'Strip' is supported only for the start of the whole text");
  }
  add(builder, SNUG_DECODER_STRIP, tables_member(builder, decoder, "content", NULL),
      SNUG_LITERAL(""), (uint32_t)json_integer_value(json_object_get(decoder, "start")));
}

static void add_bytes(TableBuilder *builder, SnugDecoderKind kind) {
  FOR_EACH (step, builder->steps) {
    if (step.kind == SNUG_DECODER_SPELLED_BYTES || step.kind == SNUG_DECODER_BYTE_TOKENS) {
      tables_fail(builder, "two decoders of bytes in a sequence are not supported");
    }
  }
  add(builder, kind, SNUG_LITERAL(""), SNUG_LITERAL(""), 0);
  builder->joins_tokens = kind == SNUG_DECODER_SPELLED_BYTES;
}

static bool read_token_decoder(TableBuilder *builder, const json_t *decoder, const char *type) {
  if (strcmp(type, "ByteLevel") == 0) {
    add_bytes(builder, SNUG_DECODER_SPELLED_BYTES);
  } else if (strcmp(type, "ByteFallback") == 0) {
    add_bytes(builder, SNUG_DECODER_BYTE_TOKENS);
  } else if (strcmp(type, "WordPiece") == 0) {
    add_wordpiece(builder, decoder);
  } else if (strcmp(type, "Metaspace") == 0) {
    add_metaspace(builder, decoder);
  } else if (strcmp(type, "BPEDecoder") == 0) {
    add(builder, SNUG_DECODER_END_WORD, tables_member(builder, decoder, "suffix", "</w>"),
        SNUG_LITERAL(""), 0);
  } else {
    return false;
  }
  return true;
}

static bool read_decoder(TableBuilder *builder, const json_t *decoder, const char *type) {
  if (strcmp(type, "Fuse") == 0) {
    builder->joins_tokens = true;
  } else if (strcmp(type, "Strip") == 0) {
    add_strip(builder, decoder);
  } else if (strcmp(type, "Replace") == 0) {
    const json_t *pattern = json_object_get(decoder, "pattern");
    if (json_object_get(pattern, "Regex") != NULL) {
      tables_fail(builder, "the decoder 'Replace' is not supported with a regular expression");
    }
    add_replace(builder, tables_member(builder, pattern, "String", NULL),
                tables_member(builder, decoder, "content", NULL));
  } else {
    return !builder->joins_tokens && read_token_decoder(builder, decoder, type);
  }
  return true;
}

void tables_read_decoder(TableBuilder *builder, const json_t *decoder) {
  builder->tables.piece_bytes = SNUG_LOOKAHEAD_BYTES;
  if (decoder == NULL || json_is_null(decoder)) {
    add(builder, SNUG_DECODER_JOIN, SNUG_LITERAL(""), SNUG_LITERAL(""), 0);
  }
  tables_read(builder, decoder, "decoder", "decoders", read_decoder);
  builder->tables.decoder =
      tables_add(builder, builder->steps.items, (size_t)builder->steps.count, sizeof(SnugStep));
  builder->steps.count = 0;
}
