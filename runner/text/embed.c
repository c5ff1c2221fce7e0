// The commands `embed` and `classify`: an encoder's result for each line of a file.
//
// The rows for -o are gathered in a scratch file, since they come in any order and the output's
// header needs their number.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/characters.h"
#include "io/json.h"
#include "io/scratch.h"
#include "io/sink.h"
#include "io/stream.h"
#include "io/writer.h"
#include "runner/caller.h"
#include "runner/commands.h"
#include "runner/files.h"
#include "runner/state.h"
#include "runner/text/encoder.h"

typedef struct Job {
  const SnugArguments *arguments;
  const SnugEncoderRecord *record;
  SnugEncoder encoder;
  SnugCharacters characters;
  int rows;    // The scratch file.
  void *piece; // Of it, on the way to the output.
} Job;

static bool store_row(void *owner, int64_t number, const float *values, SnugIoError *error) {
  const Job *job = owner;
  int64_t bytes = job->record->width * (int64_t)sizeof *values;
  return (lseek(job->rows, number * bytes, SEEK_SET) >= 0 &&
          snug_write_all(job->rows, values, bytes)) ||
         snug_scratch_failed(error);
}

static const void *fetch_rows(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                              SnugIoError *error) {
  (void)tensor;
  const Job *job = owner;
  return snug_read_at(job->rows, offset, job->piece, bytes, error) ? job->piece : NULL;
}

static bool save_rows(Job *job, SnugIoError *error) {
  const char *name = job->encoder.request.wants_scores          ? "scores"
                     : job->record->task == SNUG_ENCODER_EMBEDS ? "embeddings"
                                                                : "logits";
  SnugTensor tensor = {name, SNUG_F32, {2, {job->encoder.added, job->record->width}}, NULL};
  SnugContents contents = {&tensor, 1, .fetch = fetch_rows, .owner = job};
  const char *path = job->arguments->output;
  job->piece = malloc(SNUG_PIECE_BYTES);
  return (job->piece != NULL || snug_io_no_memory(error)) &&
         snug_file_write(path, snug_format_of_path(path, SNUG_NPY), &contents, error);
}

// A null token stands for the whole text. A reranker's only label is not printed.
static void print_verdict(const Job *job, SnugJson *json, const char *token, SnugVerdict verdict) {
  const char *label = snug_encoder_label(&job->encoder, verdict.label);
  if (job->arguments->json) {
    snug_json_open(json, NULL, "{");
    if (token != NULL) {
      snug_json_string(json, "token", token);
    }
    snug_json_string(json, "label", label);
    snug_json_real(json, "score", verdict.score);
    snug_json_close(json, "}");
    return;
  }
  if (token != NULL) {
    printf("%s\t", token);
  }
  if (job->record->width > 1) {
    printf("%s\t", label);
  }
  printf("%.6g\n", verdict.score);
}

static void print_tags(const Job *job, SnugJson *json, const SnugWindowText *text) {
  enum { LONGEST_TOKEN = 1023 };
  if (job->arguments->json) {
    snug_json_open(json, NULL, "[");
  }
  for (int32_t place = 0; place < text->length; place++) {
    int length = 0;
    const char *spelling = snug_encoder_token(&job->encoder, text, place, &length);
    if (spelling != NULL) {
      char token[LONGEST_TOKEN + 1];
      snprintf(token, sizeof token, "%.*s", length, spelling);
      print_verdict(job, json, token, text->verdicts[place]);
    }
  }
  if (job->arguments->json) {
    snug_json_close(json, "]");
  }
}

static bool print_text(void *owner, const SnugWindowText *text, SnugIoError *error) {
  const Job *job = owner;
  SnugJson json = {.stream = stdout, .is_lossy = true};
  bool tags = job->record->task == SNUG_ENCODER_TAGS;
  if (tags) {
    print_tags(job, &json, text);
  } else {
    print_verdict(job, &json, NULL, text->verdicts[0]);
  }
  if (tags || job->arguments->json) {
    putchar('\n');
  }
  return !ferror(stdout) || snug_io_fail(error, "cannot write to standard output");
}

// Someone who types lines gets each one's result at once.
static bool read_lines(Job *job, SnugIoError *error) {
  SnugCharacters *characters = &job->characters;
  SnugEncoder *encoder = &job->encoder;
  bool is_typed = isatty(fileno(characters->file));
  const char *character = characters->current;
  do {
    if (!snug_characters_next(characters, error)) {
      return false;
    }
    if (*character == '\t' && !encoder->is_pair && job->record->task == SNUG_ENCODER_CLASSIFIES) {
      snug_encoder_begin_pair(encoder);
    } else if (*character == '\n' || (*character == '\0' && characters->column > 1)) {
      if (!snug_encoder_end_text(encoder, error) ||
          (is_typed && !snug_encoder_flush(encoder, error))) {
        return false;
      }
    } else {
      snug_encoder_write(encoder, (SnugString){character, strlen(character)});
    }
  } while (*character != '\0');
  return snug_encoder_flush(encoder, error);
}

static void note_truncation(const SnugEncoder *encoder) {
  if (encoder->truncated > 0) {
    fprintf(stderr,
            "note: %" PRId64 " of %" PRId64 " lines %s cut to the context of %" PRId64
            " tokens; the first is line %" PRId64 "\n",
            encoder->truncated, encoder->added, encoder->truncated == 1 ? "was" : "were",
            encoder->record->context, encoder->first_truncated + 1);
  }
}

static bool check_arguments(const Job *job, bool classifies, SnugIoError *error) {
  const SnugArguments *arguments = job->arguments;
  if (arguments->inputs.count > 1) {
    return snug_io_misuse(error, "'%s' takes one FILE, but '%s' is a second", arguments->subject,
                          arguments->inputs.items[1]);
  }
  if (!classifies && (arguments->output == NULL || arguments->json)) {
    return snug_io_misuse(error, "'embed' prints nothing; give it -o FILE.npy, and no --json");
  }
  if (arguments->output != NULL && job->record->task == SNUG_ENCODER_TAGS) {
    return snug_io_misuse(error, "-o takes a row for each line, but the model labels each token");
  }
  return true;
}

static bool open_files(Job *job, SnugIoError *error) {
  const SnugArguments *arguments = job->arguments;
  const char *path = arguments->inputs.count > 0 ? arguments->inputs.items[0] : "-";
  bool is_piped = strcmp(path, "-") == 0;
  job->characters = (SnugCharacters){.path = is_piped ? "standard input" : path,
                                     .file = is_piped ? stdin : fopen(path, "rbe"),
                                     .line = 1,
                                     .keeps_line_numbers = true};
  if (job->characters.file == NULL) {
    return snug_io_fail(error, "cannot read '%s': %s", path, strerror(errno));
  }
  if (arguments->output == NULL) {
    return true;
  }
  SnugArguments others = *arguments;
  others.inputs.count = 0;
  SnugClaims claims = {0};
  bool ok = snug_claim(&claims, SNUG_USE_READ, "input", is_piped ? "/dev/stdin" : path, error) &&
            snug_claim_arguments(&claims, NULL, &others, error) &&
            snug_file_check_writable(arguments->output, error);
  snug_claims_free(&claims);
  job->rows = ok ? snug_scratch_open(error) : -1;
  return job->rows >= 0;
}

static void close_job(Job *job) {
  snug_encoder_close(&job->encoder);
  free(job->piece);
  if (job->rows >= 0) {
    close(job->rows);
  }
  if (job->characters.file != NULL && job->characters.file != stdin) {
    fclose(job->characters.file);
  }
}

bool snug_command_encode(const SnugModel *model, const SnugArguments *arguments,
                         SnugIoError *error) {
  bool classifies = arguments->command == SNUG_EXECUTABLE_CLASSIFY;
  bool saves = arguments->output != NULL;
  Job job = {arguments, &model->text->encoder, .rows = -1};
  SnugEncoderRequest request = {.take_row = saves ? store_row : NULL,
                                .take_text = !saves || arguments->json ? print_text : NULL,
                                .owner = &job,
                                .wants_scores = classifies,
                                .prompt = arguments->prompt,
                                .prompt_name = arguments->prompt_name};
  SnugCaller caller = {0};
  bool ok = check_arguments(&job, classifies, error) && open_files(&job, error) &&
            snug_caller_reserve(&caller, model, arguments, error) &&
            (arguments->load == NULL ||
             snug_load_state(model, caller.context, arguments->load, true, error)) &&
            snug_encoder_open(&job.encoder, model, caller.context, caller.ports, error) &&
            snug_encoder_begin(&job.encoder, request, error);
  if (ok && !classifies && job.record->task != SNUG_ENCODER_EMBEDS) {
    fputs("note: the model is a classifier, so each row is its logits; see 'classify'\n", stderr);
  }
  ok = ok && read_lines(&job, error) && (!saves || save_rows(&job, error));
  if (ok) {
    note_truncation(&job.encoder);
  }
  close_job(&job);
  snug_caller_close(&caller);
  return ok;
}
