// Reads each text with its vocabulary. Vocabularies are identified by their paths, so texts whose
// options lead to the same path share one.
#include "cli/dataset/texts.h"

#include <string.h>

#include "cli/dataset/corpus.h"
#include "compiler/suggest.h"

typedef struct VocabularyFile {
  const char *path;
  Vocabulary *vocabulary;
  const Output *output; // Null unless it is new.
} VocabularyFile;

typedef struct Texts {
  DatasetTask *task;
  const char *data_path;
  NamedFiles destinations; // From --save-vocabulary.
  Vector(VocabularyFile) files;
} Texts;

static void check_names(const DatasetTask *task, const char *option, NamedFiles files) {
  Context *context = task->context;
  FOR_EACH (file, files) {
    Strings names = {0};
    bool is_known = !file.name;
    FOR_EACH (text, task->operands) {
      PUSH(context, names, task_text_name(task, text));
      is_known = is_known || strcmp(file.name, LAST(names)) == 0;
    }
    if (!is_known) {
      fail_with(context, STATUS_BAD_USAGE, "%s names '%s', but no text is called that%s", option,
                file.name, suggestion(context, file.name, names, "texts"));
    }
    task_refuse_if(task, file.name && task->given->shared_vocabulary,
                   string_format(context, "with --shared-vocabulary, %s takes no NAME=", option));
  }
}

// Such as "train.source.vocabulary.json", beside the data. The name may be null.
static const char *usual_path(Context *context, const char *data_path, const char *name) {
  int stem = (int)(strrchr(data_path, '.') - data_path);
  return string_format(context, "%.*s%s%s.vocabulary.json", stem, data_path, name ? "." : "",
                       name ? name : "");
}

static const char *new_path(const Texts *texts, NamedFile text) {
  const DatasetTask *task = texts->task;
  bool is_shared = task->given->shared_vocabulary;
  task_refuse_if(task,
                 named_path(texts->destinations, NULL) && !is_shared && task->operands.count > 1,
                 "each text has its own vocabulary, so --save-vocabulary needs NAME=FILE, or else "
                 "--shared-vocabulary");
  const char *chosen = named_path_or_common(texts->destinations, task_text_name(task, text));
  return chosen ? chosen
                : usual_path(task->context, texts->data_path, is_shared ? NULL : text.name);
}

static Vocabulary *find_vocabulary(Texts *texts, NamedFile text) {
  DatasetTask *task = texts->task;
  const char *name = task_text_name(task, text);
  const char *existing = named_path_or_common(task->vocabularies, name);
  task_refuse_if(
      task, existing && named_path(texts->destinations, name),
      string_format(task->context, "'%s' has both --vocabulary and --save-vocabulary", name));
  const char *path = existing ? existing : new_path(texts, text);
  FOR_EACH (file, texts->files) {
    if (strcmp(file.path, path) == 0 && !file.output == !!existing) {
      return file.vocabulary;
    }
  }
  if (!existing) {
    bool is_named = named_path_or_common(texts->destinations, name) != NULL;
    claim_unnamed_output(task->claims, is_named ? "--save-vocabulary" : "the vocabulary", path,
                         is_named || vocabulary_was_written(task->context, path));
  }
  VocabularyFile file = {path,
                         existing ? task_read_vocabulary(task, path) : task_new_vocabulary(task),
                         existing ? NULL : task_begin_output(task, path)};
  PUSH(task->context, texts->files, file);
  return file.vocabulary;
}

static void check_limits_apply(const Texts *texts) {
  const SnugArguments *given = texts->task->given;
  bool makes_any = false;
  FOR_EACH (file, texts->files) {
    makes_any = makes_any || file.output;
  }
  task_refuse_if(texts->task,
                 !makes_any &&
                     (given->max_vocabulary || given->min_count || texts->destinations.count > 0),
                 "--max-vocabulary, --min-count and --save-vocabulary are for a new vocabulary, "
                 "but --vocabulary names one that exists");
}

static void save_vocabularies(const Texts *texts) {
  const SnugArguments *given = texts->task->given;
  int64_t most = given->max_vocabulary ? (int64_t)given->max_vocabulary : INT32_MAX;
  FOR_EACH (file, texts->files) {
    if (file.output) {
      vocabulary_close(file.vocabulary, most, (int64_t)given->min_count);
      vocabulary_write(file.vocabulary, texts->task->cleanups, file.output->draft, file.path);
    }
  }
}

void texts_read(DatasetTask *task, const Output *data, const char *data_path, Columns *columns,
                Text *report) {
  Context *context = task->context;
  Texts texts = {task, data_path,
                 .destinations = named_files(context, task->given->new_vocabularies)};
  check_names(task, "--vocabulary", task->vocabularies);
  check_names(task, "--save-vocabulary", texts.destinations);
  // Every mistake in the options shows before a long text is read.
  FOR_EACH (text, task->operands) {
    find_vocabulary(&texts, text);
  }
  check_limits_apply(&texts);
  Vector(Corpus) corpora = {0};
  FOR_EACH (text, task->operands) {
    RowLayout layout = task->given->window ? LAYOUT_RUNNING
                       : text.name         ? LAYOUT_ALIGNED
                                           : LAYOUT_LINES;
    Corpus corpus = corpus_read(task->cleanups, task_text_name(task, text), text.path,
                                find_vocabulary(&texts, text), layout, data);
    PUSH(context, corpora, corpus);
    PUSH(context, *columns, corpus.column);
  }
  save_vocabularies(&texts);
  FOR_EACH (corpus, corpora) {
    text_append(report, corpus_describe(&corpus));
  }
  FOR_EACH (file, texts.files) {
    text_format(report, "%s: %d tokens\n", file.path, file.vocabulary->by_id.count);
  }
}
