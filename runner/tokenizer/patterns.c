// The stages that look for a pattern, to replace it or to split the text there.
//
// A scan divides a piece into segments: matches, and the gaps between them. A match that comes near
// the end of a window waits for the next. One that fills the window is a run, such as of letters,
// so the scan takes the front of it and lets the match that follows continue it.
#include "runner/tokenizer/pipeline.h"

// The last segment, which is also the stage's state.
typedef enum SegmentKind { NO_SEGMENT, GAP, MATCH, UNFINISHED_MATCH } SegmentKind;

typedef struct Segment {
  size_t start;
  size_t end;
  SegmentKind previous;
  bool is_match;
  bool continues; // It is more of the previous segment.
} Segment;

typedef struct Scan {
  SnugStage *stage;
  SnugWindow window;
  size_t behind;
  size_t at;
  bool has_match; // One has been found after a gap, and is still to be given.
  SnugByteRange match;
} Scan;

static Scan scan_new(SnugStage *stage, SnugWindow window) {
  return (Scan){stage, window, .behind = window.is_first ? 0 : snug_stage_behind(stage, window)};
}

static bool find_regex(Scan *scan) {
  const SnugStage *stage = scan->stage;
  pcre2_match_data *data = stage->tokenizer->match;
  bool follows_match = stage->state >= MATCH;
  uint32_t options = PCRE2_NO_UTF_CHECK | (follows_match ? PCRE2_NOTEMPTY_ATSTART : 0);
  int result = (stage->is_regex_native ? pcre2_jit_match : pcre2_match)(
      stage->regex, (PCRE2_SPTR)scan->window.text.bytes - scan->behind,
      scan->behind + scan->window.text.length, scan->behind + scan->at, options, data, NULL);
  if (result < PCRE2_ERROR_NOMATCH) {
    PCRE2_UCHAR reason[100];
    pcre2_get_error_message(result, reason, sizeof reason);
    snug_tokenizer_fail(stage->tokenizer, "the tokenizer's pattern fails on this text: %s", reason);
  }
  const size_t *offsets = pcre2_get_ovector_pointer(data);
  scan->match = (SnugByteRange){offsets[0] - scan->behind, offsets[1] - scan->behind};
  return result >= 0;
}

static bool find_literal(Scan *scan) {
  SnugString text = scan->window.text;
  SnugString pattern = scan->stage->pattern;
  for (size_t at = scan->at; at < text.length; at++) {
    if (text.bytes[at] == pattern.bytes[0] &&
        snug_has_prefix(snug_slice(text, at, text.length), pattern)) {
      scan->match = (SnugByteRange){at, at + pattern.length};
      return true;
    }
  }
  return false;
}

static inline bool give(Scan *scan, SegmentKind kind, size_t end, Segment *segment) {
  SegmentKind previous = scan->stage->state;
  *segment = (Segment){scan->at, end, previous, kind != GAP,
                       previous == (kind == GAP ? GAP : UNFINISHED_MATCH)};
  scan->stage->state = (int)kind;
  scan->at = end;
  return true;
}

// False when the window has no more. The stage is then done with the bytes before `scan->at`.
static inline bool next_segment(Scan *scan, Segment *segment) {
  SnugWindow window = scan->window;
  if (scan->at >= window.limit || scan->stage->tokenizer->is_stopped) {
    return false;
  }
  if (!scan->has_match) {
    scan->has_match = scan->stage->regex ? find_regex(scan) : find_literal(scan);
  }
  if (!scan->has_match || scan->match.start >= window.limit) {
    return give(scan, GAP, window.limit, segment);
  }
  if (scan->match.start > scan->at) {
    return give(scan, GAP, scan->match.start, segment);
  }
  scan->has_match = false;
  if (scan->match.end <= window.limit) {
    return give(scan, MATCH, scan->match.end, segment);
  }
  if (scan->at > 0) {
    return false;
  }
  const char *middle = snug_character_start(window.text.bytes + window.limit / 2);
  scan->window.limit = (size_t)(middle - window.text.bytes);
  return give(scan, UNFINISHED_MATCH, scan->window.limit, segment);
}

size_t snug_run_replace(SnugStage *stage, SnugWindow window) {
  Scan scan = scan_new(stage, window);
  size_t from = 0;
  for (Segment segment; next_segment(&scan, &segment);) {
    if (segment.is_match) {
      snug_stage_write(stage + 1, snug_slice(window.text, from, segment.start));
      snug_stage_write(stage + 1, segment.continues ? SNUG_LITERAL("") : stage->text);
      from = segment.end;
    }
  }
  snug_stage_pass(stage, window, snug_slice(window.text, from, scan.at));
  return scan.at;
}

static bool are_joined(SnugSplitRule rule, bool is_left_delimiter, bool is_right_delimiter) {
  switch (rule) {
  case SNUG_SPLIT_MERGED_WITH_PREVIOUS:
    return !is_left_delimiter && is_right_delimiter;
  case SNUG_SPLIT_MERGED_WITH_NEXT:
    return is_left_delimiter && !is_right_delimiter;
  case SNUG_SPLIT_CONTIGUOUS:
    return is_left_delimiter == is_right_delimiter;
  case SNUG_SPLIT_REMOVED:
  case SNUG_SPLIT_ISOLATED:
    break;
  }
  return false;
}

size_t snug_run_split(SnugStage *stage, SnugWindow window) {
  SnugSplitRule rule = stage->step->option;
  bool is_inverted = stage->step->is_inverted;
  Scan scan = scan_new(stage, window);
  size_t from = 0;
  for (Segment segment; next_segment(&scan, &segment);) {
    bool is_delimiter = segment.is_match != is_inverted;
    if (!segment.continues &&
        !are_joined(rule, (segment.previous >= MATCH) != is_inverted, is_delimiter)) {
      snug_stage_end(stage + 1, snug_slice(window.text, from, segment.start));
      from = segment.start;
    }
    if (is_delimiter && rule == SNUG_SPLIT_REMOVED) {
      from = segment.end;
      stage->tokenizer->has_left_start = true;
    }
  }
  snug_stage_pass(stage, window, snug_slice(window.text, from, scan.at));
  return scan.at;
}
