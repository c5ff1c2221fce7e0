// Builds the prompt, calls the model window by window, and divides its tokens into segments. Which
// token comes next is the source's business.
#include "runner/text/transcriber.h"

#include <math.h>
#include <string.h>
#include <strings.h>

// Beside the record's own: a language and a task, and the token against timestamps.
enum { MOST_ADDED_TOKENS = 3 };

static int64_t lay_out(SnugTranscriber *transcriber, char *memory,
                       const SnugTranscriptionRecord *record) {
  SnugLayout layout = {.memory = memory};
  snug_window_lay_out(&transcriber->window, &layout, record);
  transcriber->prompt = snug_layout_take(
      &layout, record->prompt.bytes + MOST_ADDED_TOKENS * (int64_t)sizeof(int64_t), 1);
  transcriber->tokens = snug_layout_take(&layout, record->context, sizeof(int64_t));
  transcriber->text = snug_layout_take(&layout, record->context, (size_t)record->token_bytes);
  return layout.bytes;
}

int64_t snug_transcriber_bytes(const SnugTranscriptionRecord *record) {
  return lay_out(&(SnugTranscriber){0}, NULL, record);
}

bool snug_transcriber_open(SnugTranscriber *transcriber, const SnugModel *model,
                           SnugContext *context, void *ports, SnugIoError *error) {
  *transcriber = (SnugTranscriber){model->text, .window = {.model = model, .context = context},
                                   .logits = ports};
  if (!snug_text_workspace_open(&transcriber->workspace, model->text, error)) {
    return false;
  }
  lay_out(transcriber, transcriber->workspace.buffers, &model->text->transcription);
  return true;
}

void snug_transcriber_close(SnugTranscriber *transcriber) {
  snug_text_workspace_close(&transcriber->workspace);
}

static int64_t token_named(const SnugTextRecord *record, SnugTextSlice list, const char *name) {
  const SnugNamedToken *items = snug_text_at(record, list);
  for (size_t i = 0; i < (size_t)list.bytes / sizeof *items; i++) {
    if (strcasecmp(snug_text_at(record, items[i].name), name) == 0) {
      return items[i].token;
    }
  }
  return SNUG_NO_TOKEN;
}

// The first of its names, or null.
static const char *name_of(const SnugTextRecord *record, SnugTextSlice list, int64_t token) {
  const SnugNamedToken *items = snug_text_at(record, list);
  for (size_t i = 0; i < (size_t)list.bytes / sizeof *items; i++) {
    if (items[i].token == token) {
      return snug_text_at(record, items[i].name);
    }
  }
  return NULL;
}

static bool check_name(const SnugTextRecord *record, SnugTextSlice list, const char *what,
                       const char *name, SnugIoError *error) {
  if (name == NULL || token_named(record, list, name) != SNUG_NO_TOKEN) {
    return true;
  }
  snug_io_misuse(error, "the model has no %s '%s', only", what, name);
  const SnugNamedToken *items = snug_text_at(record, list);
  for (size_t i = 0; i < (size_t)list.bytes / sizeof *items; i++) {
    const char *known = snug_text_at(record, items[i].name);
    if (known == name_of(record, list, items[i].token)) {
      snug_io_append(error, "%s %s", i > 0 ? "," : "", known);
    }
  }
  return false;
}

static bool is_null_or(const char *name, const char *usual) {
  return name == NULL || strcasecmp(name, usual) == 0;
}

static SnugTranscriptionRequest with_defaults(const SnugTextRecord *record,
                                              SnugTranscriptionRequest request) {
  const SnugTranscriptionRecord *speech = &record->transcription;
  return (SnugTranscriptionRequest){
      request.language != NULL ? request.language : snug_text_at(record, speech->language),
      request.task != NULL ? request.task : snug_text_at(record, speech->task),
      request.is_timed || speech->is_timed};
}

bool snug_transcriber_check(const SnugTextRecord *record, SnugTranscriptionRequest request,
                            SnugIoError *error) {
  const char *obstacle =
      snug_text_obstacle(record, offsetof(SnugTextRecord, transcription.obstacle));
  if (obstacle != NULL) {
    return snug_io_fail(error, "the model cannot transcribe: %s", obstacle);
  }
  const SnugTranscriptionRecord *speech = &record->transcription;
  request = with_defaults(record, request);
  if (speech->languages.bytes == 0) {
    bool is_english = is_null_or(request.language, "en") || is_null_or(request.language, "english");
    return (is_english && is_null_or(request.task, "transcribe")) ||
           snug_io_misuse(error, "the model has no choice of language or task: it only transcribes "
                                 "English");
  }
  return check_name(record, speech->languages, "language", request.language, error) &&
         check_name(record, speech->tasks, "task", request.task, error);
}

static bool call(SnugTranscriber *transcriber, const char *entry, int64_t size,
                 const void *const *inputs, void *const *outputs, SnugIoError *error) {
  return snug_window_call(&transcriber->window, entry, size, inputs, outputs, NULL, error);
}

// Raises the peak to that of the window.
static bool measure(SnugTranscriber *transcriber, SnugIoError *error) {
  int64_t frames = snug_window_frames(&transcriber->window);
  float peak = 0;
  bool ok = call(transcriber, "measure", 0, (const void *[]){transcriber->window.samples, &frames},
                 (void *[]){&peak}, error);
  transcriber->peak = fmaxf(transcriber->peak, peak);
  return ok && (isfinite(peak) || snug_io_fail(error, "'%s' is too loud: its spectrum overflows",
                                               transcriber->window.recording->name));
}

static bool is_measured_ahead(const SnugWindow *window) {
  return snug_window_is_partial(window) && snug_recording_can_rewind(window->recording);
}

static bool measure_ahead(SnugTranscriber *transcriber, SnugIoError *error) {
  SnugWindow *window = &transcriber->window;
  while (!snug_window_is_past_end(window)) {
    if (!measure(transcriber, error) || !snug_window_slide(window, window->record->frames, error)) {
      return false;
    }
  }
  return snug_recording_rewind(window->recording, error) &&
         snug_window_start(window, window->recording, error);
}

static bool hear(SnugTranscriber *transcriber, SnugIoError *error) {
  SnugWindow *window = &transcriber->window;
  transcriber->count = transcriber->given = transcriber->stride = 0;
  if (snug_window_is_past_end(window)) {
    return true;
  }
  int64_t frames = snug_window_frames(window);
  return (is_measured_ahead(window) || measure(transcriber, error)) &&
         call(transcriber, "listen", 0,
              (const void *[]){window->samples, &frames, &transcriber->peak}, NULL, error);
}

static bool read_prompt(SnugTranscriber *transcriber, int64_t length, int64_t *next,
                        int64_t *language, SnugIoError *error) {
  return call(transcriber, "begin", length,
              (const void *[]){transcriber->prompt, &transcriber->is_timed},
              (void *[]){next, language, transcriber->logits}, error);
}

static void write_prompt(SnugTranscriber *transcriber, SnugTranscriptionRequest request) {
  const SnugTextRecord *record = transcriber->record;
  const SnugTranscriptionRecord *speech = &record->transcription;
  int64_t *prompt = transcriber->prompt;
  int64_t length = speech->prompt.bytes / (int64_t)sizeof *prompt;
  memcpy(prompt, snug_text_at(record, speech->prompt), (size_t)speech->prompt.bytes);
  if (speech->languages.bytes > 0 && (request.language != NULL || request.task != NULL)) {
    prompt[1] = token_named(record, speech->languages, request.language ? request.language : "");
    prompt[2] = token_named(record, speech->tasks, request.task ? request.task : "transcribe");
    length = prompt[2] == SNUG_NO_TOKEN ? 2 : 3;
  }
  if (!transcriber->is_timed && speech->has_timestamps) {
    prompt[length++] = speech->no_timestamps_token;
  }
  transcriber->prompt_length = length;
}

bool snug_transcriber_begin(SnugTranscriber *transcriber, SnugRecording *recording,
                            SnugTranscriptionRequest request, SnugIoError *error) {
  SnugWindow *window = &transcriber->window;
  transcriber->peak = -INFINITY;
  transcriber->has_text = false;
  if (!snug_window_start(window, recording, error)) {
    return false;
  }
  request = with_defaults(transcriber->record, request);
  transcriber->is_timed = request.is_timed || snug_window_is_partial(window);
  if (transcriber->is_timed && !window->record->has_timestamps) {
    return snug_io_fail(error, "the model has no timestamps, which a long recording needs too: its "
                               "generation_config.json lacks no_timestamps_token_id");
  }
  write_prompt(transcriber, request);
  if ((is_measured_ahead(window) && !measure_ahead(transcriber, error)) ||
      !hear(transcriber, error)) {
    return false;
  }
  int64_t *language = &transcriber->prompt[1];
  if (transcriber->prompt_length == 1 || *language != SNUG_NO_TOKEN ||
      snug_window_is_past_end(window)) {
    return true;
  }
  return read_prompt(transcriber, 1, &(int64_t){0}, language, error);
}

const char *snug_transcriber_language(const SnugTranscriber *transcriber) {
  const SnugTextRecord *record = transcriber->record;
  return name_of(record, record->transcription.languages, transcriber->prompt[1]);
}

// Adds a token to the window's text, unless that has ended.
static bool extend(SnugTranscriber *transcriber, bool *has_ended, SnugIoError *error) {
  const SnugTranscriptionRecord *record = transcriber->window.record;
  int64_t count = transcriber->count;
  *has_ended =
      count >= record->most_tokens || transcriber->prompt_length + count >= record->context;
  if (*has_ended) {
    return true;
  }
  int64_t *next = &transcriber->tokens[count];
  bool ok = count == 0
                ? read_prompt(transcriber, transcriber->prompt_length, next, &(int64_t){0}, error)
                : call(transcriber, "step", 0, (const void *[]){next - 1},
                       (void *[]){next, transcriber->logits}, error);
  *has_ended = *next == record->end_token;
  transcriber->count += !*has_ended;
  return ok;
}

// The frame of the window that the token at a place stands for, or -1 if it is no timestamp.
static int64_t frame_at(const SnugTranscriber *transcriber, int64_t place) {
  const SnugTranscriptionRecord *record = transcriber->window.record;
  int64_t stamp = place < 0 ? -1 : transcriber->tokens[place] - record->no_timestamps_token - 1;
  return stamp < 0 ? -1 : stamp * record->timestamp_frames;
}

static void append(SnugTranscriber *transcriber, SnugString *text, SnugString piece) {
  for (size_t i = 0; i < piece.length; i++) {
    transcriber->has_text |= piece.bytes[i] != ' ';
    transcriber->text[text->length] = piece.bytes[i];
    text->length += transcriber->has_text;
  }
}

static double seconds_at(const SnugWindow *window, int64_t frame) {
  return (double)((window->frame + frame) * window->record->hop) / (double)window->record->rate;
}

// Gives out the tokens before the place `end`, which last until that frame of the window.
static SnugSegment take_segment(SnugTranscriber *transcriber, int64_t end, int64_t last_frame) {
  const SnugWindow *window = &transcriber->window;
  int64_t first_frame = transcriber->given < end ? frame_at(transcriber, transcriber->given) : -1;
  SnugSegment segment = {
      .start = seconds_at(window, first_frame > 0 ? first_frame : 0),
      .end = seconds_at(window, last_frame),
      .text = {transcriber->text, 0},
      .tokens = transcriber->tokens + transcriber->given,
      .token_count = end - transcriber->given,
  };
  SnugTokenizer *tokenizer = transcriber->workspace.tokenizer;
  snug_tokenizer_decode_begin(tokenizer, (SnugDecoding){true, .is_continuation = true});
  for (; transcriber->given < end; transcriber->given++) {
    int64_t token = transcriber->tokens[transcriber->given];
    if (token < window->record->no_timestamps_token) {
      append(transcriber, &segment.text, snug_tokenizer_decode(tokenizer, token));
    }
  }
  append(transcriber, &segment.text, snug_tokenizer_decode_end(tokenizer));
  return segment;
}

// Decides where the next window starts, and whether the tokens that are left are a segment.
static void end_window(SnugTranscriber *transcriber, SnugSegment *segment) {
  const SnugWindow *window = &transcriber->window;
  int64_t frames = snug_window_frames(window);
  int64_t last = frame_at(transcriber, transcriber->count - 1);
  bool is_closed = last > 0 && transcriber->count - transcriber->given > 1;
  int64_t resume = frame_at(transcriber, transcriber->given - 1);
  if (resume > 0 && !is_closed) {
    transcriber->stride = resume < frames ? resume : frames;
    return;
  }
  int64_t heard = window->length / window->record->hop - window->frame;
  *segment = take_segment(transcriber, transcriber->count,
                          is_closed        ? last
                          : heard < frames ? heard
                                           : frames);
  transcriber->stride = frames;
}

// One call of the model, which may complete a segment.
static bool advance(SnugTranscriber *transcriber, SnugSegment *segment, SnugIoError *error) {
  if (transcriber->stride > 0) {
    return snug_window_slide(&transcriber->window, transcriber->stride, error) &&
           hear(transcriber, error);
  }
  bool has_ended = false;
  if (!extend(transcriber, &has_ended, error)) {
    return false;
  }
  int64_t last = transcriber->count - 1;
  if (has_ended) {
    end_window(transcriber, segment);
  } else if (frame_at(transcriber, last) >= 0 && frame_at(transcriber, last - 1) >= 0) {
    *segment = take_segment(transcriber, last, frame_at(transcriber, last - 1));
  }
  return true;
}

bool snug_transcriber_next(SnugTranscriber *transcriber, SnugSegment *segment, SnugIoError *error) {
  *segment = (SnugSegment){0};
  while (segment->text.length == 0 && !snug_window_is_past_end(&transcriber->window)) {
    if (!advance(transcriber, segment, error)) {
      return false;
    }
  }
  return true;
}
