// `snug dataset`: checks the options, and takes a text through its vocabulary to training data, or
// ids back to text. No output appears until all are complete.
#include <inttypes.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/dataset/decode.h"
#include "cli/dataset/examples.h"
#include "cli/dataset/streams.h"
#include "runtime/io/json.h"
#include "support/sizes.h"
#include "support/text.h"

enum { USUAL_VALID_PERCENT = 10 };

typedef struct Task {
  Context *context;
  Cleanups *cleanups;
  const DatasetArguments *given;
  const char *name;
  Strings inputs;
  Vector(Output) outputs;
  Strings places; // Of the outputs, each spelt in one way.
} Task;

static void refuse_if(const Task *task, bool is_wrong, const char *message) {
  if (is_wrong) {
    fail_with(task->context, STATUS_BAD_USAGE, "%s", message);
  }
}

static Output begin_output(Task *task, const char *path) {
  Context *context = task->context;
  Output output = output_begin(task->cleanups, path, false, task->inputs);
  const char *folder = path_resolve(context, path_folder(context, output.path));
  const char *place = folder ? path_join(context, folder, path_name(output.path)) : path;
  FOR_EACH (other, task->places) {
    refuse_if(task, strcmp(other, place) == 0,
              string_format(context, "two outputs cannot both be '%s'", path));
  }
  PUSH(context, task->places, place);
  PUSH(context, task->outputs, output);
  return output;
}

static Output begin_data(Task *task, const char *path) {
  refuse_if(task, !string_ends_with(path, ".safetensors") && !string_ends_with(path, ".npz"),
            string_format(task->context, "training data is .safetensors or .npz, not '%s'", path));
  return begin_output(task, path);
}

// An option may repeat what a vocabulary says, so that two commands can differ only in their files.
static void check_agrees(const Task *task, const char *key, const char *given, const char *kept) {
  if (given && (!kept || strcmp(given, kept) != 0)) {
    fail_with(task->context, STATUS_BAD_USAGE, "'%s' was not made with --%s '%s'",
              task->given->vocabulary, key, given);
  }
}

static Vocabulary start_vocabulary(const Task *task) {
  const DatasetArguments *given = task->given;
  const char *marks[MARK_COUNT] = {given->begin, given->end, given->unknown};
  Vocabulary vocabulary = {.context = task->context,
                           .by_words = given->by && strcmp(given->by, "words") == 0};
  if (given->vocabulary) {
    refuse_if(task, given->max_vocabulary || given->min_count || given->save_vocabulary,
              "--max-vocabulary, --min-count and --save-vocabulary are for a new vocabulary, "
              "but --vocabulary names one that exists");
    vocabulary = vocabulary_read(task->cleanups, given->vocabulary);
    check_agrees(task, "by", given->by, vocabulary.by_words ? "words" : "characters");
  }
  for (int mark = 0; mark < MARK_COUNT; mark++) {
    const Token *kept = vocabulary.marks[mark];
    if (given->vocabulary) {
      check_agrees(task, mark_names[mark], marks[mark], kept ? kept->text : NULL);
    } else if (marks[mark]) {
      refuse_if(task, !snug_is_utf8(marks[mark]), "a special token must be UTF-8");
      vocabulary.marks[mark] = vocabulary_token(&vocabulary, marks[mark]);
    }
  }
  return vocabulary;
}

// Returns the line that reports them.
static const char *write_examples(const Examples *examples, const Output *output,
                                  const char *path) {
  Context *context = output->context;
  int64_t count = examples_count(examples);
  if (count == 0) {
    const char *wanted =
        examples->window ? string_format(context, "a window of %" PRId64, examples->window) : "it";
    fail_with(context, STATUS_BAD_INPUT, "'%s' has %" PRId64 " %s for '%s', too few for %s",
              examples->corpus->path, examples->length, examples->window ? "tokens" : "lines", path,
              wanted);
  }
  examples_write(examples, output, path);
  if (!examples->window) {
    return string_format(context, "%s: %" PRId64 " lines\n", path, count);
  }
  return string_format(context,
                       "%s: %" PRId64 " windows of %" PRId64 " tokens, and %" PRId64 " left over\n",
                       path, count, examples->window, examples_left_over(examples));
}

// The validation data is the end of the text, so that no window has a token of both.
static void divide(const Task *task, const Corpus *corpus, Examples *training, Examples *valid) {
  const DatasetArguments *given = task->given;
  int64_t window = (int64_t)given->window;
  int64_t length = window ? corpus->token_count : corpus->line_count;
  int64_t percent = given->valid_percent ? (int64_t)given->valid_percent : USUAL_VALID_PERCENT;
  int64_t kept = length - (given->valid ? size_ceil_divide(length * percent, 100) : 0);
  int64_t stride = given->stride ? (int64_t)given->stride : size_max(window - 1, 1);
  *training = (Examples){corpus, task->name, window, stride, 0, kept};
  *valid = (Examples){corpus, task->name, window, stride, kept, length - kept};
}

static void describe_corpus(Text *report, const Corpus *corpus, bool is_running) {
  text_format(report, "%s: %" PRId64 " tokens, %" PRId64 " unknown", corpus->path,
              corpus->token_count, corpus->unknown_count);
  if (!is_running) {
    text_format(report, ", at most %" PRId64 " to a line; %" PRId64 " blank lines left out",
                corpus->longest_line, corpus->blank_count);
  }
  text_append(report, "\n");
}

static const char *new_vocabulary_path(const Task *task, const char *data_path) {
  int stem = (int)(strrchr(data_path, '.') - data_path);
  return task->given->save_vocabulary
             ? task->given->save_vocabulary
             : string_format(task->context, "%.*s.vocabulary.json", stem, data_path);
}

static const char *encode(Task *task, const char *text_path, const char *path) {
  const DatasetArguments *given = task->given;
  refuse_if(task, !path, "'snug dataset' needs an output: -o DATA.safetensors");
  refuse_if(task, given->stride && !given->window, "--stride needs --window");
  refuse_if(task, given->valid_percent && !given->valid, "--valid-percent needs --valid FILE");
  refuse_if(task, !snug_is_utf8(task->name), "--name must be UTF-8");
  Output data = begin_data(task, path);
  Output valid_data = given->valid ? begin_data(task, given->valid) : (Output){0};
  const char *tokens_path = given->vocabulary ? given->vocabulary : new_vocabulary_path(task, path);
  Output tokens = given->vocabulary ? (Output){0} : begin_output(task, tokens_path);

  Vocabulary vocabulary = start_vocabulary(task);
  Corpus corpus = corpus_read(task->cleanups, text_path, &vocabulary, given->window, &data);
  if (!given->vocabulary) {
    int64_t most = given->max_vocabulary ? (int64_t)given->max_vocabulary : INT32_MAX;
    corpus.unknown_count = vocabulary_close(&vocabulary, most, (int64_t)given->min_count);
    vocabulary_write(&vocabulary, task->cleanups, tokens.draft, tokens_path);
  }
  Text report = text_new(task->context);
  describe_corpus(&report, &corpus, given->window);
  text_format(&report, "%s: %d tokens\n", tokens_path, vocabulary.by_id.count);

  Examples training;
  Examples valid;
  divide(task, &corpus, &training, &valid);
  text_append(&report, write_examples(&training, &data, path));
  if (given->valid) {
    text_append(&report, write_examples(&valid, &valid_data, given->valid));
  }
  return text_string(&report);
}

static const char *decode(Task *task, const char *ids_path, const char *path) {
  const DatasetArguments *given = task->given;
  refuse_if(task, !given->vocabulary, "--decode needs --vocabulary FILE");
  refuse_if(task, given->window || given->stride || given->valid || given->valid_percent,
            "--decode makes text, and takes neither windows nor a validation split");
  Vocabulary vocabulary = start_vocabulary(task);
  FILE *stream = path ? stream_open(task->cleanups, begin_output(task, path).draft, "wb") : stdout;
  decode_file(task->cleanups, ids_path, task->name, &vocabulary, stream);
  stream_flush(task->context, stream, path ? path : "standard output");
  return "";
}

void command_dataset(Session *session) {
  const Arguments *arguments = &session->arguments;
  Task task = {session->context, session->cleanups, &arguments->dataset,
               .name = arguments->name ? arguments->name : "text"};
  PUSH(task.context, task.inputs,
       strcmp(arguments->model, "-") == 0 ? "/dev/stdin" : arguments->model);
  if (task.given->vocabulary) {
    PUSH(task.context, task.inputs, task.given->vocabulary);
  }
  const char *report =
      (task.given->decode ? decode : encode)(&task, arguments->model, arguments->output);
  FOR_EACH (output, task.outputs) {
    output_finish(&output);
  }
  fputs(report, stdout);
}
