// Moves text through the stages' windows, and ids to the sink.
#include "runner/tokenizer/pipeline.h"

#include <stdarg.h>
#include <stdio.h>

static void run_last(SnugStage *stage, SnugString text) {
  stage->run(stage, (SnugWindow){text, stage->done == 0, true, text.length});
  stage->held = 0;
  stage->done = 0;
  stage->state = 0;
}

static void run_full_window(SnugStage *stage) {
  char *window = stage->window;
  const char *limit = snug_character_start(window + stage->held - SNUG_LOOKAHEAD_BYTES);
  SnugString text = {window, stage->held};
  size_t done =
      stage->run(stage, (SnugWindow){text, stage->done == 0, false, (size_t)(limit - window)});
  stage->done += done;
  stage->held -= done;
  memmove(window - SNUG_BEHIND_BYTES, window + done - SNUG_BEHIND_BYTES,
          SNUG_BEHIND_BYTES + stage->held);
}

void snug_stage_write(SnugStage *stage, SnugString text) {
  while (text.length > 0 && !stage->tokenizer->is_stopped) {
    size_t room = SNUG_WINDOW_BYTES - stage->held;
    size_t taken = text.length <= room
                       ? text.length
                       : (size_t)(snug_character_start(text.bytes + room) - text.bytes);
    memcpy(stage->window + stage->held, text.bytes, taken);
    stage->held += taken;
    text = snug_slice(text, taken, text.length);
    if (text.length > 0) {
      run_full_window(stage);
    }
  }
}

void snug_stage_end(SnugStage *stage, SnugString text) {
  if (stage->held > 0 || stage->done > 0 || text.length > SNUG_WINDOW_BYTES) {
    snug_stage_write(stage, text);
    run_last(stage, (SnugString){stage->window, stage->held});
  } else if (text.length > 0 && !stage->tokenizer->is_stopped) {
    run_last(stage, text);
  }
}

size_t snug_stage_behind(const SnugStage *stage, SnugWindow window) {
  size_t behind = stage->done < SNUG_BEHIND_BYTES ? stage->done : SNUG_BEHIND_BYTES;
  while (behind > 0 && (*(window.text.bytes - behind) & 0xC0) == 0x80) {
    behind--;
  }
  return behind;
}

void snug_flush(SnugTokenizer *tokenizer) {
  size_t count = tokenizer->batch_count;
  tokenizer->batch_count = 0;
  if (count > 0 && tokenizer->sink != NULL &&
      !tokenizer->sink(tokenizer->sink_data, tokenizer->batch, count, tokenizer->type)) {
    tokenizer->sink = NULL;
    tokenizer->is_stopped = true;
  }
}

void snug_emit(SnugTokenizer *tokenizer, const int32_t *ids, size_t count) {
  if (count > tokenizer->room) {
    count = tokenizer->room;
    tokenizer->is_stopped = true;
  }
  tokenizer->room -= count;
  for (size_t i = 0; i < count; i++) {
    tokenizer->batch[tokenizer->batch_count++] = ids[i];
    if (tokenizer->batch_count == SNUG_BATCH_IDS) {
      snug_flush(tokenizer);
    }
  }
}

bool snug_tokenizer_fail(SnugTokenizer *tokenizer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(tokenizer->error, sizeof tokenizer->error, format, arguments);
  va_end(arguments);
  tokenizer->sink = NULL;
  tokenizer->is_stopped = true;
  return false;
}
