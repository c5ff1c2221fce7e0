// `snug dataset`: checks the options, and takes files through columns to training data, or ids back
// to text.
#include <string.h>

#include "cli/commands.h"
#include "cli/dataset/audio.h"
#include "cli/dataset/decode.h"
#include "cli/dataset/examples.h"
#include "cli/dataset/streams.h"
#include "cli/dataset/subwords.h"
#include "cli/dataset/texts.h"
#include "io/json.h"
#include "support/sizes.h"

enum { USUAL_VALID_PERCENT = 10 };

static const Output *begin_data(DatasetTask *task, const char *option, const char *path) {
  task_refuse_if(
      task, !string_ends_with(path, ".safetensors") && !string_ends_with(path, ".npz"),
      string_format(task->context, "training data is .safetensors or .npz, not '%s'", path));
  claim_output(task->claims, option, path);
  return task_begin_output(task, path);
}

static void check_columns(const DatasetTask *task) {
  Context *context = task->context;
  NamedFiles files = {0};
  FOR_EACH (list, task->sound_lists) {
    PUSH(context, files, list);
  }
  FOR_EACH (text, task->operands) {
    PUSH(context, files, text);
  }
  task_refuse_if(task, files.count > 1 && task->given->window,
                 "--window cuts one running text, so it cannot keep several files aligned");
  for (int i = 0; i < files.count; i++) {
    NamedFile file = files.items[i];
    task_refuse_if(
        task, !file.name && files.count > 1,
        string_format(context, "of several files each needs a name, as in source=%s", file.path));
    const char *name = file.name ? file.name : task->name;
    task_refuse_if(task, name && !snug_is_utf8(name), "an array's name must be UTF-8");
    task_refuse_if(task, file.name && task->name, "--name is for a file that has no NAME=");
    task_refuse_if(task, name && named_path((NamedFiles){files.items, i, 0}, name),
                   string_format(context, "two files are both called '%s'", name ? name : ""));
  }
}

// The validation data is the end of the text, so that no window has a token of both.
static void divide(const DatasetTask *task, Columns columns, Examples *training, Examples *valid) {
  const SnugArguments *given = task->given;
  int64_t window = (int64_t)given->window;
  int64_t length = window ? columns.items[0]->value_count : columns.items[0]->row_count;
  int64_t percent = given->valid_percent ? (int64_t)given->valid_percent : USUAL_VALID_PERCENT;
  int64_t kept = length - (given->valid_output ? size_ceil_divide(length * percent, 100) : 0);
  int64_t stride = given->stride ? (int64_t)given->stride : size_max(window - 1, 1);
  *training = (Examples){columns, window, stride, 0, kept};
  *valid = (Examples){columns, window, stride, kept, length - kept};
}

static const char *encode(DatasetTask *task, const char *path) {
  const SnugArguments *given = task->given;
  task_refuse_if(task, !path, "'snug dataset' needs an output: -o DATA.safetensors");
  task_refuse_if(task, given->stride && !given->window, "--stride needs --window");
  task_refuse_if(task, given->valid_percent && !given->valid_output,
                 "--valid-percent needs --valid FILE");
  task_refuse_if(task, given->sample_rate && !given->audio.count, "--sample-rate needs --audio");
  task_refuse_if(task, given->window && given->audio.count, "--window cuts text, not sound");
  check_columns(task);
  const Output *data = begin_data(task, "-o", path);
  const Output *valid_data =
      given->valid_output ? begin_data(task, "--valid", given->valid_output) : NULL;

  Columns columns = {0};
  Text report = text_new(task->context);
  if (task->tokenizer) {
    subwords_read(task, data, &columns, &report);
  } else if (task->operands.count > 0) {
    texts_read(task, data, path, &columns, &report);
  }
  audio_read(task, data, &columns, &report);
  columns_finish(columns);

  Examples training;
  Examples valid;
  divide(task, columns, &training, &valid);
  text_append(&report, examples_write(&training, data, path));
  if (valid_data) {
    text_append(&report, examples_write(&valid, valid_data, given->valid_output));
  }
  return text_string(&report);
}

// The vocabulary must be named. One that an earlier command left beside the ids could be the wrong
// one.
static const char *decoding_vocabulary(const DatasetTask *task, const char *name) {
  const char *path = named_path_or_common(task->vocabularies, name);
  if (!path) {
    fail_with(task->context, STATUS_BAD_USAGE, "--decode needs --vocabulary FILE%s",
              name ? string_format(task->context, " or --vocabulary %s=FILE", name) : "");
  }
  return path;
}

static const char *decode(DatasetTask *task, const char *path) {
  const SnugArguments *given = task->given;
  task_refuse_if(task, given->audio.count || given->sample_rate,
                 "--decode makes text, and takes neither --audio nor --sample-rate");
  task_refuse_if(task, task->operands.count != 1, "--decode takes one file of ids");
  task_refuse_if(task,
                 given->window || given->stride || given->valid_output || given->valid_percent,
                 "--decode makes text, and takes neither windows nor a validation split");
  task_refuse_if(task, given->max_vocabulary || given->min_count || given->new_vocabularies.count,
                 "--max-vocabulary, --min-count and --save-vocabulary are for a new vocabulary, "
                 "but --decode uses one that exists");
  NamedFile ids = task->operands.items[0];
  task_refuse_if(task, ids.name && task->name, "--name is for a file that has no NAME=");
  const char *name = ids.name ? ids.name : task->name;
  if (!name && task->vocabularies.count == 1) {
    name = task->vocabularies.items[0].name;
  }
  const Vocabulary *vocabulary = task->tokenizer
                                     ? subwords_vocabulary(task)
                                     : task_read_vocabulary(task, decoding_vocabulary(task, name));
  claim_output(task->claims, "-o", path);
  FILE *stream =
      path ? stream_open(task->cleanups, task_begin_output(task, path)->draft, "wb") : stdout;
  decode_file(task->cleanups, ids.path, name, vocabulary, stream);
  stream_flush(task->context, stream, path ? path : "standard output");
  return "";
}

static void print_tables(const DatasetTask *task) {
  if (!task->tokenizer) {
    fail_with(task->context, STATUS_BAD_USAGE, "--tables needs --tokenizer");
  }
  fwrite(task->tokenizer->bytes, 1, task->tokenizer->size, stdout);
  stream_flush(task->context, stdout, "standard output");
}

void command_dataset(Session *session, const SnugArguments *arguments) {
  DatasetTask task = {session->context, session->cleanups, arguments, .name = arguments->name};
  Strings words = {0};
  if (arguments->subject) {
    PUSH(task.context, words, arguments->subject);
  }
  words_append(task.context, &words, arguments->inputs);
  task.operands = task_add_inputs(&task, words);
  task.sound_lists = task_add_inputs(&task, task.given->audio);
  task.vocabularies = task_add_inputs(&task, task.given->vocabularies);
  if (arguments->text_tokenizer) {
    task.tokenizer = tokenizer_of_path(task.cleanups, arguments->text_tokenizer);
    PUSH(task.context, task.inputs, arguments->text_tokenizer);
  }
  if (arguments->tables) {
    print_tables(&task);
    return;
  }
  task.claims = claims_new(task.cleanups, task.inputs);
  const char *report = (task.given->decode ? decode : encode)(&task, arguments->output);
  FOR_EACH (output, task.outputs) {
    output_finish(output);
  }
  fputs(report, stdout);
}
