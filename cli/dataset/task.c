// Reads the options of `snug dataset` that name files and describe vocabularies.
#include "cli/dataset/task.h"

#include <string.h>

#include "io/inputs.h"
#include "io/json.h"
#include "support/text.h"

static NamedFile split_word(Context *context, const char *word) {
  const char *path = snug_path_in_word(word);
  if (path == word) {
    return (NamedFile){NULL, word};
  }
  int length = (int)(path - 1 - word);
  if (length == 0 || !*path) {
    fail_with(context, STATUS_BAD_USAGE, "'%s' is not of the form NAME=FILE", word);
  }
  return (NamedFile){string_format(context, "%.*s", length, word), path};
}

NamedFiles named_files(Context *context, Strings words) {
  NamedFiles files = {0};
  FOR_EACH (word, words) {
    PUSH(context, files, split_word(context, word));
  }
  return files;
}

NamedFiles task_add_inputs(DatasetTask *task, Strings words) {
  NamedFiles files = named_files(task->context, words);
  FOR_EACH (file, files) {
    const char *path = strcmp(file.path, "-") == 0 ? "/dev/stdin" : file.path;
    FOR_EACH (other, task->inputs) {
      task_refuse_if(task, strcmp(path, "/dev/stdin") == 0 && strcmp(path, other) == 0,
                     "only one file can come from standard input");
    }
    PUSH(task->context, task->inputs, path);
  }
  return files;
}

const char *named_path(NamedFiles files, const char *name) {
  const char *path = NULL;
  FOR_EACH (file, files) {
    if (name && file.name ? strcmp(file.name, name) == 0 : name == file.name) {
      path = file.path;
    }
  }
  return path;
}

const char *named_path_or_common(NamedFiles files, const char *name) {
  const char *own = named_path(files, name);
  return own ? own : named_path(files, NULL);
}

const char *task_text_name(const DatasetTask *task, NamedFile text) {
  return text.name ? text.name : task->name ? task->name : "text";
}

void task_refuse_if(const DatasetTask *task, bool is_wrong, const char *message) {
  if (is_wrong) {
    fail_with(task->context, STATUS_BAD_USAGE, "%s", message);
  }
}

const Output *task_begin_output(DatasetTask *task, const char *path) {
  Context *context = task->context;
  Output *output = NEW(context, Output);
  *output = output_begin(task->cleanups, path, false);
  PUSH(context, task->outputs, output);
  return output;
}

static const char *given_mark(const DatasetTask *task, int mark) {
  const char *marks[MARK_COUNT] = {task->given->begin, task->given->end, task->given->unknown};
  return marks[mark];
}

// An option may repeat what a vocabulary says, so that two commands can differ only in their files.
static void check_agrees(const DatasetTask *task, const char *path, const char *key,
                         const char *given, const char *kept) {
  if (given && (!kept || strcmp(given, kept) != 0)) {
    fail_with(task->context, STATUS_BAD_USAGE, "'%s' was not made with --%s '%s'", path, key,
              given);
  }
}

Vocabulary *task_read_vocabulary(const DatasetTask *task, const char *path) {
  Vocabulary *vocabulary = NEW(task->context, Vocabulary);
  *vocabulary = vocabulary_read(task->cleanups, path);
  check_agrees(task, path, "by", task->given->by, vocabulary->by_words ? "words" : "characters");
  for (int mark = 0; mark < MARK_COUNT; mark++) {
    const VocabularyToken *kept = vocabulary->marks[mark];
    check_agrees(task, path, mark_names[mark], given_mark(task, mark), kept ? kept->text : NULL);
  }
  FOR_EACH (text, task->given->reserved) {
    const VocabularyToken *kept = vocabulary_token(vocabulary, text);
    check_agrees(task, path, "reserve", text, kept && kept->is_reserved ? text : NULL);
  }
  return vocabulary;
}

static VocabularyToken *special_token(const DatasetTask *task, Vocabulary *vocabulary,
                                      const char *text) {
  task_refuse_if(task, !snug_is_utf8(text), "a special token must be UTF-8");
  VocabularyToken *token = vocabulary_token(vocabulary, text);
  task_refuse_if(task, token->is_reserved,
                 string_format(task->context, "'%s' is reserved already", text));
  return token;
}

Vocabulary *task_new_vocabulary(const DatasetTask *task) {
  const SnugArguments *given = task->given;
  Vocabulary *vocabulary = NEW(task->context, Vocabulary);
  *vocabulary = (Vocabulary){.context = task->context,
                             .by_words = given->by && strcmp(given->by, "words") == 0};
  FOR_EACH (text, given->reserved) {
    special_token(task, vocabulary, text)->is_reserved = true;
  }
  for (int mark = 0; mark < MARK_COUNT; mark++) {
    const char *text = given_mark(task, mark);
    vocabulary->marks[mark] = text ? special_token(task, vocabulary, text) : NULL;
  }
  return vocabulary;
}
