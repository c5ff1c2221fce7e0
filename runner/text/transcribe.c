// The `transcribe` command: prints a recording's text segment by segment, plain, with times, or as
// JSON.
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "io/json.h"
#include "io/scratch.h"
#include "runner/caller.h"
#include "runner/commands.h"
#include "runner/process.h"
#include "runner/state.h"
#include "runner/text/transcriber.h"

static void print_time(const char *before, double seconds) {
  int64_t total = llround(seconds * 1000);
  printf("%s%02" PRId64 ":%02" PRId64 ":%02" PRId64 ".%03" PRId64, before, total / 3600000,
         total / 60000 % 60, total / 1000 % 60, total % 1000);
}

static void print_segment(const SnugSegment *segment, bool is_timed) {
  if (is_timed) {
    print_time("[", segment->start);
    print_time(" --> ", segment->end);
    fputs(segment->text.bytes[0] == ' ' ? "]" : "] ", stdout);
  }
  fwrite(segment->text.bytes, 1, segment->text.length, stdout);
  fputs(is_timed ? "\n" : "", stdout);
}

// Stops if nobody takes the text; the runner then reports that.
static bool print_text(SnugTranscriber *transcriber, bool is_timed, SnugIoError *error) {
  SnugSegment segment;
  bool ok = true;
  while (fflush(stdout) == 0 && (ok = snug_transcriber_next(transcriber, &segment, error)) &&
         segment.text.length > 0) {
    print_segment(&segment, is_timed);
  }
  fputs(!is_timed && (ok || transcriber->has_text) ? "\n" : "", stdout);
  return ok;
}

static void write_seconds(SnugJson *json, const char *key, double seconds) {
  fprintf(snug_json_value(json, key), "%.3f", seconds);
}

static void write_segment(SnugJson *json, const SnugSegment *segment) {
  snug_json_open(json, NULL, "{");
  write_seconds(json, "start", segment->start);
  write_seconds(json, "end", segment->end);
  snug_json_bytes(json, "text", segment->text.bytes, segment->text.length);
  snug_json_open(json, "tokens", "[");
  for (int64_t i = 0; i < segment->token_count; i++) {
    snug_json_integer(json, NULL, segment->tokens[i]);
  }
  snug_json_close(json, "]");
  snug_json_close(json, "}");
}

// The whole text has no bound, so it waits in `spool` until the segments have been written.
static bool write_transcript(SnugJson *json, SnugTranscriber *transcriber, FILE *spool,
                             SnugIoError *error) {
  SnugSegment segment;
  bool ok = true;
  snug_json_open(json, "segments", "[\n");
  while (fflush(stdout) == 0 && (ok = snug_transcriber_next(transcriber, &segment, error)) &&
         segment.text.length > 0) {
    write_segment(json, &segment);
    snug_json_escape(&(SnugJson){.stream = spool}, segment.text.bytes, segment.text.length);
  }
  snug_json_close(json, "]");
  if (!ok || fseek(spool, 0, SEEK_SET) != 0) {
    return ok && snug_scratch_failed(error);
  }
  putc('"', snug_json_value(json, "text"));
  for (int byte = getc(spool); byte != EOF; byte = getc(spool)) {
    putchar(byte);
  }
  putchar('"');
  return !ferror(spool) || snug_scratch_failed(error);
}

static bool print_json(SnugTranscriber *transcriber, double start, SnugIoError *error) {
  FILE *spool = snug_scratch_stream(error);
  if (spool == NULL) {
    return false;
  }
  SnugJson json = {.stream = stdout};
  snug_json_open(&json, NULL, "{\n");
  snug_json_string(&json, "language", snug_transcriber_language(transcriber));
  bool ok = write_transcript(&json, transcriber, spool, error);
  write_seconds(&json, "duration", snug_recording_seconds(transcriber->window.recording));
  snug_json_real(&json, "transcribe_ms", (snug_now_seconds() - start) * 1000);
  snug_json_close(&json, "}\n");
  fclose(spool);
  return ok;
}

static bool transcribe(const SnugModel *model, const SnugArguments *arguments,
                       SnugRecording *recording, SnugTranscriptionRequest request,
                       SnugIoError *error) {
  SnugCaller caller;
  SnugTranscriber transcriber = {0};
  bool ok = snug_caller_reserve(&caller, model, arguments, error) &&
            (arguments->load == NULL ||
             snug_load_state(model, caller.context, arguments->load, true, error)) &&
            snug_transcriber_open(&transcriber, model, caller.context, caller.ports, error);
  double start = snug_now_seconds();
  ok = ok && snug_transcriber_begin(&transcriber, recording, request, error) &&
       (arguments->json ? print_json(&transcriber, start, error)
                        : print_text(&transcriber, request.is_timed, error));
  snug_transcriber_close(&transcriber);
  snug_caller_close(&caller);
  return ok;
}

bool snug_command_transcribe(const SnugModel *model, const SnugArguments *arguments,
                             SnugIoError *error) {
  SnugWords files = arguments->inputs;
  if (files.count > 1 || (files.count == 0 && isatty(STDIN_FILENO))) {
    return snug_io_misuse(error, "'transcribe' takes one WAV file, or - for standard input");
  }
  SnugTranscriptionRequest request = {arguments->language, arguments->task, arguments->timestamps};
  SnugRecording recording = {0};
  bool ok = snug_transcriber_check(model->text, request, error) &&
            snug_recording_open(&recording, files.count > 0 ? files.items[0] : "-", error) &&
            transcribe(model, arguments, &recording, request, error);
  snug_recording_close(&recording);
  return ok;
}
