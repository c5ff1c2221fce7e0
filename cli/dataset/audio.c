// Reads lists of WAV files into columns of samples. Only one file is open at a time, and one buffer
// holds each name in turn.
#include "cli/dataset/audio.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cli/dataset/characters.h"
#include "io/wav.h"

enum { PIECE_SAMPLES = 4096 };

typedef struct AudioList {
  Context *context;
  Cleanups *cleanups;
  Characters characters;
  Column *column;
  Text name;            // As far as it has been read.
  Text path;            // Starts with the list's folder,
  size_t folder_length; // which is this long.
  const Claims *claims;
  int64_t rate;
  const char *rate_source; // What set it, for messages.
  int64_t file_count;
  int64_t blank_line;  // The first, or 0.
  bool has_named_file; // On this line.
} AudioList;

// Returns what is wrong with the file, or null.
static const char *add_samples(AudioList *listing, FILE *file, const char *path) {
  Context *context = listing->context;
  SnugWav wav;
  if (!snug_wav_start(&wav, file)) {
    return string_format(context, "%s", wav.problem);
  }
  if (listing->rate == 0) {
    listing->rate = wav.rate;
    listing->rate_source = string_format(context, "'%s' has", path);
  }
  if (wav.rate != listing->rate) {
    return string_format(context,
                         "has a rate of %" PRId64 " Hz, but %s %" PRId64
                         "; resample it, as with `ffmpeg -i FILE -ar %" PRId64 " NEW.wav`",
                         wav.rate, listing->rate_source, listing->rate, listing->rate);
  }
  float samples[PIECE_SAMPLES];
  int count = 0;
  while ((count = snug_wav_read(&wav, samples, PIECE_SAMPLES)) > 0) {
    column_append(listing->column, samples, count);
  }
  return count < 0 ? string_format(context, "%s", wav.problem) : NULL;
}

static const char *explain_unopened(Context *context, const char *name) {
  const char *hint = errno != ENOENT        ? ""
                     : strchr(name, '\\')   ? "; folders are separated by '/'"
                     : strpbrk(name, " ,;") ? "; the files of a line are separated by tabs"
                     : *name != '/'         ? "; names are relative to the list"
                                            : "";
  return string_format(context, "cannot be read: %s%s", strerror(errno), hint);
}

static void close_file(void *file) {
  fclose(file);
}

static void add_file(AudioList *listing, const char *name) {
  Cleanups *cleanups = listing->cleanups;
  listing->path.length = listing->folder_length;
  text_append(&listing->path, name);
  const char *path = *name == '/' ? name : text_string(&listing->path);
  claim_check_input(listing->claims, path);
  FILE *file = fopen(path, "rb");
  int kept = cleanups->pending.count;
  if (file) {
    cleanups_add(cleanups, close_file, file);
  }
  const char *problem =
      file ? add_samples(listing, file, path) : explain_unopened(listing->context, name);
  if (problem) {
    fail_with(listing->context, STATUS_BAD_INPUT, "%s:%" PRId64 ": '%s' %s",
              listing->characters.text.path, listing->characters.text.line, path, problem);
  }
  cleanups_run(cleanups, kept);
  listing->file_count++;
}

// Without the spaces around it, or the quotes that spreadsheets and file managers add.
static const char *bare_name(Text *text) {
  char *start = text_string(text);
  char *end = start + text->length;
  start += strspn(start, " ");
  while (end > start && strchr(" \r", end[-1])) {
    end--;
  }
  bool is_quoted = end - start >= 2 && *start == '"' && end[-1] == '"';
  *(end - is_quoted) = '\0';
  return start + is_quoted;
}

static void end_name(AudioList *listing) {
  const char *name = bare_name(&listing->name);
  listing->name.length = 0;
  if (!*name) {
    return;
  }
  if (listing->blank_line) {
    fail_with(listing->context, STATUS_BAD_INPUT,
              "%s:%" PRId64 ": the line is blank, but each example needs a WAV file",
              listing->characters.text.path, listing->blank_line);
  }
  add_file(listing, name);
  listing->has_named_file = true;
}

// A blank line is allowed only at the end of the list. Anywhere else it would pair the later files
// with the wrong lines of text.
static void end_line(AudioList *listing) {
  end_name(listing);
  if (listing->has_named_file) {
    column_end_row(listing->column);
  } else if (!listing->blank_line) {
    listing->blank_line = listing->characters.text.line;
  }
  listing->has_named_file = false;
}

static AudioList start_listing(const DatasetTask *task, NamedFile list, const Output *data) {
  Context *context = task->context;
  task_refuse_if(task, string_ends_with(list.path, ".wav") || string_ends_with(list.path, ".WAV"),
                 string_format(context,
                               "--audio takes a text that lists WAV files, not '%s' itself",
                               list.path));
  AudioList listing = {context,
                       task->cleanups,
                       characters_open(task->cleanups, list.path),
                       .name = text_new(context),
                       .path = text_new(context),
                       .folder_length = (size_t)(path_name(list.path) - list.path),
                       .claims = task->claims,
                       .rate = (int64_t)task->given->sample_rate,
                       .rate_source = "--sample-rate is"};
  listing.characters.text.keeps_line_numbers = true;
  text_append(&listing.path, list.path);
  const char *name = list.name ? list.name : task->name ? task->name : "audio";
  listing.column = column_begin(task->cleanups, name, listing.characters.text.path, SNUG_F32, data);
  return listing;
}

static void read_lines(AudioList *listing) {
  while (characters_next(&listing->characters)) {
    const char *character = listing->characters.text.current;
    if (*character == '\n') {
      end_line(listing);
    } else if (*character == '\t') {
      end_name(listing);
    } else {
      text_append(&listing->name, character);
    }
  }
  end_line(listing);
  if (listing->file_count == 0) {
    fail_with(listing->context, STATUS_BAD_INPUT, "'%s' names no WAV file", listing->column->path);
  }
}

void audio_read(const DatasetTask *task, const Output *data, Columns *columns, Text *report) {
  FOR_EACH (list, task->sound_lists) {
    AudioList listing = start_listing(task, list, data);
    read_lines(&listing);
    const Column *column = listing.column;
    PUSH(task->context, *columns, listing.column);
    text_format(report,
                "%s: %" PRId64 " files, %.1f seconds at %" PRId64 " Hz, at most %" PRId64
                " samples to a line\n",
                column->path, listing.file_count,
                (double)column->value_count / (double)listing.rate, listing.rate,
                column->longest_row);
  }
}
