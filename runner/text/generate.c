// The `generate` command: continues a text, answers a message, or holds a conversation with
// standard input, a turn for each line.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "io/guard.h"
#include "io/json.h"
#include "io/random.h"
#include "runner/caller.h"
#include "runner/commands.h"
#include "runner/state.h"
#include "runner/text/completion.h"

typedef struct Dialogue {
  const SnugArguments *arguments;
  SnugCompletion completion;
  SnugGenerationRequest request;
  int64_t line_number;
} Dialogue;

// Signals belong to the process, so this cannot be part of a dialogue.
static volatile sig_atomic_t is_interrupted;

static void receive_interrupt(int number) {
  is_interrupted = number;
}

static SnugMessage *last_message(const Dialogue *dialogue) {
  const SnugTranscript *transcript = &dialogue->completion.transcript;
  return &transcript->messages[transcript->count - 1];
}

// Replaces the last message's content with a part of it.
static void keep_part(Dialogue *dialogue, SnugString part) {
  dialogue->completion.transcript.length -= last_message(dialogue)->content.length;
  last_message(dialogue)->content.length = 0;
  snug_completion_add_text(&dialogue->completion, part, &(SnugIoError){0});
}

// Adds a line of standard input to the last message, or all of it, less a byte-order mark, carriage
// returns before newlines, and the last newline.
static bool read_input(Dialogue *dialogue, bool is_line, SnugIoError *error) {
  static const char mark[] = "\xEF\xBB\xBF";
  const SnugString *text = &last_message(dialogue)->content;
  bool may_have_mark = dialogue->line_number++ == 0;
  for (int byte = getchar(); byte != EOF; byte = getchar()) {
    if (byte == '\r') {
      byte = getchar();
      byte = byte == '\n' ? byte : (ungetc(byte, stdin), is_line ? '\n' : '\r');
    }
    if (byte == '\n' && (is_line || ungetc(getchar(), stdin) == EOF)) {
      break;
    }
    if (!snug_completion_add_text(&dialogue->completion, (SnugString){&(char){(char)byte}, 1},
                                  error)) {
      return false;
    }
    if (may_have_mark && text->length == strlen(mark)) {
      keep_part(dialogue, memcmp(text->bytes, mark, strlen(mark)) == 0 ? (SnugString){0} : *text);
      may_have_mark = false;
    }
  }
  return !ferror(stdin) || snug_io_fail(error, "cannot read standard input: %s", strerror(errno));
}

static bool add_message(Dialogue *dialogue, SnugChatRole role, const char *text,
                        SnugIoError *error) {
  return snug_completion_add_message(&dialogue->completion, role, error) &&
         snug_completion_add_text(&dialogue->completion, (SnugString){text, strlen(text)}, error);
}

static void write_tokens(SnugJson *json, const char *key, const int64_t *tokens, int64_t count) {
  snug_json_open(json, key, "[");
  for (int64_t i = 0; i < count; i++) {
    snug_json_integer(json, NULL, tokens[i]);
  }
  snug_json_close(json, "]");
}

static void write_json(const Dialogue *dialogue) {
  const SnugCompletion *completion = &dialogue->completion;
  const SnugGenerator *generator = &completion->generator;
  SnugString text = last_message(dialogue)->content;
  SnugJson *json = &(SnugJson){.stream = stdout};
  snug_json_open(json, NULL, "{");
  snug_json_bytes(json, "text", text.bytes, text.length);
  write_tokens(json, "prompt_tokens", generator->tokens, generator->prompt_length);
  write_tokens(json, "tokens", generator->tokens + generator->prompt_length,
               generator->length - generator->prompt_length);
  snug_json_real(json, "prompt_ms", 1e3 * completion->prompt_seconds);
  snug_json_real(json, "generate_ms", 1e3 * completion->generate_seconds);
  snug_json_string(json, "stop", snug_stop_names[generator->stop]);
  snug_json_integer(json, "cached_tokens", generator->reused);
  snug_json_integer(json, "guessed_tokens", generator->guessed);
  if (generator->sampler.settings.temperature > 0) {
    fprintf(snug_json_value(json, "seed"), "%" PRIu64, dialogue->request.seed);
  }
  snug_json_close(json, "}");
}

static bool print(SnugString text, SnugIoError *error) {
  return text.length == 0 ||
         (fwrite(text.bytes, text.length, 1, stdout) == 1 && fflush(stdout) == 0) ||
         snug_io_fail(error, "cannot write to standard output: %s", strerror(errno));
}

static bool stream_reply(Dialogue *dialogue, SnugIoError *error) {
  SnugCompletion *completion = &dialogue->completion;
  SnugStop *stop = &completion->generator.stop;
  while (!completion->is_done) {
    *stop = *stop == SNUG_STOP_NONE && is_interrupted ? SNUG_STOP_INTERRUPT : *stop;
    SnugString piece;
    if (!snug_completion_next(completion, &piece, error) ||
        (!dialogue->arguments->json && !print(piece, error))) {
      return false;
    }
    if (!snug_completion_add_text(completion, piece, &(SnugIoError){0})) {
      *stop = SNUG_STOP_CONTEXT;
    }
  }
  if (dialogue->arguments->json) {
    write_json(dialogue);
  }
  return print((SnugString){"\n", 1}, error);
}

// Ctrl-C ends the reply after its current token, and a second one the process.
static bool reply(Dialogue *dialogue, SnugIoError *error) {
  struct sigaction usual;
  struct sigaction action = {.sa_handler = receive_interrupt,
                             .sa_flags = SA_RESTART | SA_RESETHAND};
  sigaction(SIGINT, NULL, &usual);
  sigaction(SIGINT, usual.sa_handler == SIG_IGN ? &usual : &action, NULL);
  is_interrupted = 0;
  bool ok = snug_completion_begin(&dialogue->completion, &dialogue->request, error) &&
            add_message(dialogue, SNUG_CHAT_ASSISTANT, "", error) && stream_reply(dialogue, error);
  sigaction(SIGINT, &usual, NULL);
  return ok;
}

static bool answer_once(Dialogue *dialogue, const char *text, SnugIoError *error) {
  bool is_input = strcmp(text, "-") == 0;
  if (!add_message(dialogue, SNUG_CHAT_USER, is_input ? "" : text, error) ||
      (is_input && !read_input(dialogue, false, error)) || !reply(dialogue, error)) {
    return false;
  }
  if (is_interrupted) {
    snug_end_by_signal(SIGINT);
  }
  SnugIoError reason;
  if (dialogue->completion.generator.stop == SNUG_STOP_CONTEXT) {
    snug_completion_refuse_length(&dialogue->completion, &reason);
    fprintf(stderr, "note: the text ends here, since %s\n", reason.message);
  }
  return true;
}

static bool is_blank(SnugString text) {
  while (text.length > 0 && isblank((unsigned char)text.bytes[text.length - 1])) {
    text.length--;
  }
  return text.length == 0;
}

// Passes over blank lines. The message stays empty at the end of the input.
static bool read_turn(Dialogue *dialogue, bool is_terminal, SnugIoError *error) {
  bool ok = add_message(dialogue, SNUG_CHAT_USER, "", error);
  while (ok && last_message(dialogue)->content.length == 0 && !feof(stdin)) {
    fputs(is_terminal ? "> " : "", stderr);
    ok = read_input(dialogue, true, error);
    if (is_blank(last_message(dialogue)->content)) {
      keep_part(dialogue, (SnugString){0});
    }
    fputs(is_terminal && feof(stdin) ? "\n" : "", stderr);
  }
  return ok;
}

static bool converse(Dialogue *dialogue, const SnugChatRecord *chat, SnugIoError *error) {
  bool is_terminal = isatty(STDIN_FILENO);
  dialogue->request.reuses_cache = true;
  while (read_turn(dialogue, is_terminal, error)) {
    if (last_message(dialogue)->content.length == 0) {
      return true;
    }
    if (!reply(dialogue, error) || (dialogue->completion.generator.stop == SNUG_STOP_CONTEXT &&
                                    !snug_completion_refuse_length(&dialogue->completion, error))) {
      break;
    }
    if (is_interrupted && !is_terminal) {
      snug_end_by_signal(SIGINT);
    }
    keep_part(dialogue, snug_chat_remembered(chat, last_message(dialogue)->content));
    dialogue->request.seed = snug_next_random(&dialogue->request.seed) >> 11;
  }
  return !is_terminal && snug_io_locate(error, "line %" PRId64, dialogue->line_number);
}

static double if_given(const SnugArguments *arguments, const char *option, double value) {
  return snug_is_given(arguments, option) ? value : NAN;
}

static SnugGenerationRequest request_of(const SnugArguments *arguments) {
  SnugSampling sampling = {
      .temperature = if_given(arguments, "--temperature", arguments->temperature),
      .top_k = if_given(arguments, "--top-k", (double)arguments->top_k),
      .top_p = if_given(arguments, "--top-p", arguments->top_p),
      .min_p = if_given(arguments, "--min-p", arguments->min_p),
      .repetition_penalty =
          if_given(arguments, "--repetition-penalty", arguments->repetition_penalty),
      .max_tokens = if_given(arguments, "--max-tokens", (double)arguments->max_tokens),
  };
  return (SnugGenerationRequest){
      .sampling = sampling,
      .seed = snug_is_given(arguments, "--seed") ? arguments->seed : snug_fresh_seed(),
      .may_guess = !arguments->no_guess,
      .is_chat = arguments->chat || arguments->system != NULL,
  };
}

static bool check_request(const SnugTextRecord *record, const Dialogue *dialogue,
                          SnugIoError *error) {
  SnugWords texts = dialogue->arguments->inputs;
  if (dialogue->arguments->rank_count > 1) {
    return snug_io_misuse(error, "'generate' runs in one process, not on several ranks");
  }
  if (texts.count > 1) {
    return snug_io_misuse(error, "'generate' takes one text, but got '%s' and '%s'; quote it",
                          texts.items[0], texts.items[1]);
  }
  if (texts.count == 0 && !dialogue->request.is_chat && isatty(STDIN_FILENO)) {
    return snug_io_misuse(error, "'generate' needs a text, or --chat");
  }
  const char *ignored = snug_text_at(record, record->generation.ignored);
  if (ignored != NULL) {
    fprintf(stderr, "note: of the model's settings, 'generate' does not apply %s\n", ignored);
  }
  return snug_sampling_check(&dialogue->request.sampling, error) &&
         snug_completion_check(record, dialogue->request.is_chat, error);
}

bool snug_command_generate(const SnugModel *model, const SnugArguments *arguments,
                           SnugIoError *error) {
  Dialogue dialogue = {arguments, .request = request_of(arguments)};
  if (!check_request(model->text, &dialogue, error)) {
    return false;
  }
  SnugCaller caller;
  bool ok =
      snug_caller_reserve(&caller, model, arguments, error) &&
      (arguments->load == NULL ||
       snug_load_state(model, caller.context, arguments->load, true, error)) &&
      snug_completion_open(&dialogue.completion, model, caller.context, caller.ports, error) &&
      (arguments->system == NULL ||
       add_message(&dialogue, SNUG_CHAT_SYSTEM, arguments->system, error));
  if (ok && arguments->inputs.count == 0 && dialogue.request.is_chat) {
    ok = converse(&dialogue, &model->text->chat, error);
  } else if (ok) {
    ok = answer_once(&dialogue, arguments->inputs.count > 0 ? arguments->inputs.items[0] : "-",
                     error);
  }
  snug_completion_close(&dialogue.completion);
  snug_caller_close(&caller);
  return ok;
}
