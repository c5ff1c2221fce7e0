// The stages that rewrite text character by character, or at its ends. Each passes on what it does
// not change without copying it.
#include <utf8proc.h>

#include "runner/tokenizer/pipeline.h"

enum { LONGEST_DECOMPOSITION = 18, SHORT_CLUSTER = 32, LONGEST_CLUSTER = 256, UNCHANGED = -1 };

// Replaces parts of a window, from left to right.
typedef struct Rewriter {
  SnugStage *stage;
  SnugWindow window;
  size_t from; // The start of what is unchanged, and not yet passed on.
} Rewriter;

static void replace(Rewriter *rewriter, size_t start, size_t end, SnugString replacement) {
  snug_stage_write(rewriter->stage + 1, snug_slice(rewriter->window.text, rewriter->from, start));
  snug_stage_write(rewriter->stage + 1, replacement);
  rewriter->from = end;
}

static void replace_by_characters(Rewriter *rewriter, size_t start, size_t end,
                                  const int32_t *characters, int count) {
  utf8proc_uint8_t bytes[4 * (LONGEST_CLUSTER + LONGEST_DECOMPOSITION)];
  size_t length = 0;
  for (int i = 0; i < count; i++) {
    length += (size_t)utf8proc_encode_char(characters[i], bytes + length);
  }
  replace(rewriter, start, end, (SnugString){(char *)bytes, length});
}

static size_t finish(Rewriter *rewriter, size_t done) {
  snug_stage_pass(rewriter->stage, rewriter->window,
                  snug_slice(rewriter->window.text, rewriter->from, done));
  return done;
}

static bool is_ascii(SnugString text, size_t at) {
  return at >= text.length || (uint8_t)text.bytes[at] < 0x80;
}

static int combining_class(int32_t character) {
  return utf8proc_get_property(character)->combining_class;
}

// Only marks, and the vowels and last consonants of Hangul, act on what precedes them.
static bool starts_cluster(int32_t character) {
  return !snug_is_mark(character) && (character < 0x1160 || character > 0x11FF);
}

// Decomposes characters from `*at` on, in canonical order, up to a place where a cut does no harm.
static int decompose_cluster(SnugString text, size_t *at, utf8proc_option_t form,
                             int32_t *characters) {
  int count = 0;
  do {
    int32_t parts[LONGEST_DECOMPOSITION];
    int part_count = (int)utf8proc_decompose_char(snug_character(text.bytes + *at), parts,
                                                  LONGEST_DECOMPOSITION, form, NULL);
    if (count >= SHORT_CLUSTER && starts_cluster(parts[0])) {
      break;
    }
    for (int i = 0; i < part_count; i++) {
      int class = combining_class(parts[i]);
      int place = count++;
      for (; class > 0 && place > 0 && combining_class(characters[place - 1]) > class; place--) {
        characters[place] = characters[place - 1];
      }
      characters[place] = parts[i];
    }
    *at += snug_character_bytes(text.bytes[*at]);
  } while (!is_ascii(text, *at) && count < LONGEST_CLUSTER);
  return count;
}

size_t snug_run_unicode_form(SnugStage *stage, SnugWindow window) {
  Rewriter rewriter = {stage, window, 0};
  utf8proc_option_t form = (utf8proc_option_t)stage->step->option;
  size_t at = 0;
  while (at < window.limit) {
    if (is_ascii(window.text, at) && is_ascii(window.text, at + 1)) {
      at++;
      continue;
    }
    size_t start = at;
    int32_t characters[LONGEST_CLUSTER + LONGEST_DECOMPOSITION];
    int count = decompose_cluster(window.text, &at, form, characters);
    count = (int)utf8proc_normalize_utf32(characters, count, form);
    replace_by_characters(&rewriter, start, at, characters, count);
  }
  return finish(&rewriter, at);
}

typedef struct CharacterRange {
  int32_t first;
  int32_t last;
} CharacterRange;

// The lists ascend, and end with an empty range.
static const CharacterRange ideographs[] = {
    {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},   {0x20000, 0x2A6DF},
    {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}, {INT32_MAX, 0}};
static const CharacterRange nmt_controls[] = {{0x01, 0x08},  {0x0B, 0x0B}, {0x0E, 0x1F},
                                              {0x7F, 0x7F},  {0x8F, 0x8F}, {0x9F, 0x9F},
                                              {INT32_MAX, 0}};
static const CharacterRange nmt_spaces[] = {{0x09, 0x0A},     {0x0C, 0x0D},     {0x1680, 0x1680},
                                            {0x200B, 0x200F}, {0x2028, 0x2029}, {0x2581, 0x2581},
                                            {0xFEFF, 0xFEFF}, {0xFFFD, 0xFFFD}, {INT32_MAX, 0}};

static bool is_among(int32_t character, const CharacterRange *range) {
  for (; character >= range->first; range++) {
    if (character <= range->last) {
      return true;
    }
  }
  return false;
}

static bool is_control_for_bert(int32_t character) {
  utf8proc_category_t category = utf8proc_category(character);
  return character == 0xFFFD || (category >= UTF8PROC_CATEGORY_CC && character != '\t' &&
                                 character != '\n' && character != '\r');
}

// Returns how many characters it becomes, or UNCHANGED.
static int map_character(SnugStepKind kind, int32_t character, int32_t *result) {
  result[0] = ' ';
  if (kind == SNUG_STEP_CLEAN_BERT) {
    return is_control_for_bert(character) ? 0 : snug_is_white_space(character) ? 1 : UNCHANGED;
  }
  if (kind == SNUG_STEP_CLEAN_NMT) {
    return is_among(character, nmt_controls) ? 0 : is_among(character, nmt_spaces) ? 1 : UNCHANGED;
  }
  if (kind == SNUG_STEP_SPACE_IDEOGRAPHS) {
    result[1] = character;
    result[2] = ' ';
    return is_among(character, ideographs) ? 3 : UNCHANGED;
  }
  if (kind == SNUG_STEP_LOWERCASE) {
    result[0] = utf8proc_tolower(character);
    result[1] = 0x307; // The one lower case of two characters is that of a dotted capital I.
    return character == 0x130 ? 2 : result[0] != character ? 1 : UNCHANGED;
  }
  bool is_dropped = kind == SNUG_STEP_DROP_MARKS
                        ? snug_is_mark(character)
                        : utf8proc_category(character) == UTF8PROC_CATEGORY_MN;
  return is_dropped ? 0 : UNCHANGED;
}

size_t snug_run_character_map(SnugStage *stage, SnugWindow window) {
  Rewriter rewriter = {stage, window, 0};
  SnugStepKind kind = stage->step->kind;
  bool keeps_capitals = kind != SNUG_STEP_LOWERCASE;
  for (size_t at = 0; at < window.limit;) {
    uint8_t byte = (uint8_t)window.text.bytes[at];
    if (byte >= ' ' && byte <= '~' && (keeps_capitals || byte < 'A' || byte > 'Z')) {
      at++;
      continue;
    }
    size_t end = at + snug_character_bytes((char)byte);
    int32_t characters[3];
    int count = map_character(kind, snug_character(window.text.bytes + at), characters);
    if (count != UNCHANGED) {
      replace_by_characters(&rewriter, at, end, characters, count);
    }
    at = end;
  }
  return finish(&rewriter, window.limit);
}

// A unit of the double array has a label in its low byte, a bit that says whether a key ends there,
// and the offset to its children. The child with the label 0 then holds the key's value.
static uint32_t unit_offset(uint32_t unit) {
  return (unit >> 10) << ((unit & 0x200) >> 6);
}

// Applies the rule for the shortest prefix of the bytes, if there is one, to all of them.
static bool apply_rule(Rewriter *rewriter, size_t start, size_t end) {
  const SnugStage *stage = rewriter->stage;
  const uint32_t *units = (const uint32_t *)stage->pattern.bytes;
  size_t count = stage->pattern.length / sizeof *units;
  uint32_t node = unit_offset(units[0]);
  for (size_t at = start; at < end; at++) {
    uint8_t byte = (uint8_t)rewriter->window.text.bytes[at];
    node ^= byte;
    if (byte == 0 || node >= count || (units[node] & 0x800000FF) != byte) {
      return false;
    }
    bool ends_key = units[node] & 0x100;
    node ^= unit_offset(units[node]);
    if (ends_key && node < count && (units[node] & INT32_MAX) < stage->text.length) {
      const char *result = snug_character_start(stage->text.bytes + (units[node] & INT32_MAX));
      replace(rewriter, start, end, (SnugString){result, strlen(result)});
      return true;
    }
  }
  return false;
}

static size_t grapheme_end(SnugString text, size_t at) {
  if (is_ascii(text, at) && is_ascii(text, at + 1) && text.bytes[at] != '\r') {
    return at + 1;
  }
  int32_t state = 0;
  size_t end = at + snug_character_bytes(text.bytes[at]);
  while (end < text.length &&
         !utf8proc_grapheme_break_stateful(snug_character(text.bytes + at),
                                           snug_character(text.bytes + end), &state)) {
    at = end;
    end += snug_character_bytes(text.bytes[end]);
  }
  return end;
}

// As the `tokenizers` package does it: a short grapheme as a whole, or else each of its characters.
size_t snug_run_charsmap(SnugStage *stage, SnugWindow window) {
  enum { LONG_GRAPHEME_BYTES = 6 };
  Rewriter rewriter = {stage, window, 0};
  size_t at = 0;
  while (at < window.limit) {
    size_t end = grapheme_end(window.text, at);
    bool has_several = at + snug_character_bytes(window.text.bytes[at]) < end;
    if (has_several && end - at < LONG_GRAPHEME_BYTES && apply_rule(&rewriter, at, end)) {
      at = end;
    }
    while (at < end) {
      size_t next = at + snug_character_bytes(window.text.bytes[at]);
      apply_rule(&rewriter, at, next);
      at = next;
    }
  }
  return finish(&rewriter, at);
}

size_t snug_run_strip(SnugStage *stage, SnugWindow window) {
  SnugString text = window.text;
  bool has_seen_text = stage->state;
  size_t start = 0;
  if (stage->step->option & SNUG_STRIPS_LEFT && !has_seen_text) {
    start = snug_skip_white_space(text, 0);
    stage->state = start < text.length;
    stage->tokenizer->has_left_start |= start > 0;
  }
  size_t end = text.length;
  if (stage->step->option & SNUG_STRIPS_RIGHT) {
    end = snug_skip_white_space_backward(text, end, start);
    end = window.is_last || end > 0 ? end : window.limit;
  }
  snug_stage_pass(stage, window, snug_slice(text, start, end));
  return end;
}

size_t snug_run_prefix(SnugStage *stage, SnugWindow window) {
  SnugPrefixRule rule = stage->step->option;
  bool is_wanted = window.is_first;
  if (rule == SNUG_PREFIX_IF_MISSING_AT_START) {
    is_wanted = is_wanted && !stage->tokenizer->has_left_start;
    stage->tokenizer->has_left_start = true;
  }
  if (is_wanted && (rule == SNUG_PREFIX_ALWAYS || !snug_has_prefix(window.text, stage->text))) {
    snug_stage_write(stage + 1, stage->text);
  }
  snug_stage_pass(stage, window, window.text);
  return window.text.length;
}

size_t snug_run_spell_bytes(SnugStage *stage, SnugWindow window) {
  char spelled[512];
  size_t length = 0;
  for (size_t i = 0; i < window.text.length; i++) {
    int32_t character = snug_byte_spelling((uint8_t)window.text.bytes[i]);
    if (character >= 0x80) {
      spelled[length++] = (char)(0xC0 | character >> 6);
      character = 0x80 | (character & 0x3F);
    }
    spelled[length++] = (char)character;
    if (length + 2 > sizeof spelled) {
      snug_stage_write(stage + 1, (SnugString){spelled, length});
      length = 0;
    }
  }
  snug_stage_pass(stage, window, (SnugString){spelled, length});
  return window.text.length;
}
