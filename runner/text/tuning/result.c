// Checks the folder before training, and streams the weights and the other files to it afterwards.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/text/tuning/result.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/crc.h"
#include "io/destination.h"
#include "io/encoders.h"
#include "io/sink.h"
#include "io/writer.h"
#include "runner/metadata.h"
#include "runner/status.h"

// In the metadata of weights: the version of this layout, and the CRC of each other file.
#define VERSION_KEY "snug.finetune.version"
#define VERSION "1"
#define FILE_KEY "snug.finetune.file."

typedef struct SnugResultFile {
  const char *name;
  char *path;
  FILE *content; // Null if it has tensors.
  uint32_t crc;
  SnugSink *sink;
} SnugResultFile;

static const SnugTunedTensor *tuned_tensors(const SnugResult *result, int64_t *count) {
  SnugTextSlice list = result->record->tuning.tensors;
  *count = list.bytes / (int64_t)sizeof(SnugTunedTensor);
  return snug_text_at(result->record, list);
}

static SnugTensor described(const SnugResult *result, const SnugTunedTensor *tuned) {
  return (SnugTensor){snug_text_at(result->record, tuned->name), (SnugElement)tuned->element,
                      snug_shape_of((int)tuned->rank, tuned->axes), NULL};
}

// Reads all of a file for its CRC, and passes it on to the sink if there is one.
static bool read_through(FILE *file, SnugSink *sink, uint32_t *crc) {
  unsigned char buffer[16 << 10];
  *crc = 0;
  rewind(file); // NOLINT(cert-msc24-c,cert-msc33-c): It is a plain file.
  for (size_t count; (count = fread(buffer, 1, sizeof buffer, file)) > 0;) {
    *crc = snug_crc(*crc, buffer, (int64_t)count);
    if (sink != NULL) {
      snug_sink_write(sink, buffer, (int64_t)count);
    }
  }
  return !ferror(file);
}

static void parent_of(const char *path, char parent[PATH_MAX]) {
  const char *slash = strrchr(path, '/');
  snprintf(parent, PATH_MAX, "%.*s", slash != NULL ? (int)(slash - path) + (slash == path) : 1,
           slash != NULL ? path : ".");
}

// Opening

static bool lacks_original(SnugIoError *error) {
  return snug_io_append(error, "; the model's folder must stay as it was when it was compiled");
}

static bool open_file(SnugResult *result, int64_t index, SnugClaims *claims, SnugIoError *error) {
  const SnugTextRecord *record = result->record;
  const SnugTunedFile *tuned =
      (const SnugTunedFile *)snug_text_at(record, record->tuning.files) + index;
  const char *text = snug_text_at(record, tuned->text);
  const char *original = snug_text_at(record, tuned->original);
  SnugResultFile *file = &result->files[index];
  file->name = snug_text_at(record, tuned->name);
  if (asprintf(&file->path, "%s/%s", result->folder, file->name) < 0) {
    file->path = NULL;
    snug_io_no_memory(error);
    return false;
  }
  if (text != NULL || original != NULL) {
    file->content = text != NULL ? fmemopen((void *)text, (size_t)tuned->text.bytes, "r")
                                 : fopen(original, "rbe");
    if (file->content == NULL || !read_through(file->content, NULL, &file->crc)) {
      snug_io_fail(error, "cannot read '%s': %s", text != NULL ? file->name : original,
                   strerror(errno));
      return lacks_original(error);
    }
  }
  return snug_claim(claims, SNUG_USE_READ, "input", original, error) &&
         snug_claim(claims, SNUG_USE_WRITE, "-o", file->path, error);
}

static bool open_origins(SnugResult *result, SnugClaims *claims, SnugIoError *error) {
  const SnugTextSlice *paths = snug_text_at(result->record, result->record->tuning.origins);
  for (int64_t i = 0; i < result->origin_count; i++) {
    const char *path = snug_text_at(result->record, paths[i]);
    result->origins[i] = snug_file_open(path, error);
    if (result->origins[i] == NULL) {
      return lacks_original(error);
    }
    if (!snug_claim(claims, SNUG_USE_READ, "input", path, error)) {
      return false;
    }
  }
  int64_t count = 0;
  for (const SnugTunedTensor *tuned = tuned_tensors(result, &count); count-- > 0; tuned++) {
    const SnugFile *origin = tuned->state.offset == 0 ? result->origins[tuned->origin] : NULL;
    SnugTensor tensor = described(result, tuned);
    if (origin != NULL &&
        (tuned->place >= snug_file_count(origin) ||
         snug_file_find(origin, tensor.name) != snug_file_tensor(origin, tuned->place) ||
         !snug_shape_equal(&snug_file_tensor(origin, tuned->place)->shape, &tensor.shape))) {
      snug_io_fail(error, "%s: '%s' has changed", snug_file_path(origin), tensor.name);
      return lacks_original(error);
    }
  }
  return true;
}

// Checking

// Null unless the file has weights that this command wrote, in the layout that it knows.
static SnugFile *open_earlier(const char *path) {
  struct stat status;
  SnugFile *file = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                       ? snug_file_open(path, &(SnugIoError){0})
                       : NULL;
  const char *version = file != NULL ? snug_file_metadata(file, VERSION_KEY) : NULL;
  if (version == NULL || strcmp(version, VERSION) != 0) {
    snug_file_close(file);
    return NULL;
  }
  return file;
}

// False unless it is a plain file that can be read.
static bool find_crc(const char *path, uint32_t *crc) {
  struct stat status;
  FILE *file = lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
  bool is_read = file != NULL && read_through(file, NULL, crc);
  if (file != NULL) {
    fclose(file);
  }
  return is_read;
}

static bool is_recorded(const SnugFile *earlier, const char *name, uint32_t crc) {
  const char *recorded =
      earlier != NULL ? snug_file_metadata(earlier, snug_short_text(FILE_KEY "%s", name).text)
                      : NULL;
  return recorded != NULL && strtoul(recorded, NULL, 10) == crc;
}

static bool is_replaceable(const SnugResultFile *file, const SnugFile *earlier) {
  struct stat status;
  if (lstat(file->path, &status) != 0) {
    return true;
  }
  if (!S_ISREG(status.st_mode)) {
    return false;
  }
  if (file->content == NULL) {
    SnugFile *own = open_earlier(file->path);
    snug_file_close(own);
    return own != NULL;
  }
  uint32_t crc = 0;
  return find_crc(file->path, &crc) && (crc == file->crc || is_recorded(earlier, file->name, crc));
}

static bool check_replaced(SnugResult *result, SnugIoError *error) {
  SnugFile *earlier = open_earlier(result->files[0].path);
  result->has_earlier = earlier != NULL;
  bool ok = true;
  for (int64_t i = 0; ok && i < result->file_count; i++) {
    ok = is_replaceable(&result->files[i], earlier) ||
         snug_io_misuse(error,
                        "-o would replace '%s', which is not as 'finetune' wrote it; move it away, "
                        "or choose another folder",
                        result->files[i].path);
  }
  snug_file_close(earlier);
  return ok;
}

// Transformers takes a folder with both a model and an adapter for the two together.
static bool check_kind(const SnugResult *result, SnugIoError *error) {
  const SnugTuningRecord *record = &result->record->tuning;
  struct stat own;
  struct stat base;
  if (stat(result->folder, &own) != 0) {
    return true;
  }
  if (stat(snug_text_at(result->record, record->base), &base) == 0 && own.st_dev == base.st_dev &&
      own.st_ino == base.st_ino) {
    return snug_io_misuse(error, "-o names the model itself, '%s'; choose another folder",
                          result->folder);
  }
  if (!S_ISDIR(own.st_mode)) {
    return snug_io_misuse(error, "-o takes a folder, but '%s' is a file", result->folder);
  }
  char other[PATH_MAX];
  snprintf(other, sizeof other, "%s/%sconfig.json", result->folder,
           record->is_adapter ? "" : "adapter_");
  return access(other, F_OK) != 0 ||
         snug_io_misuse(error, "-o names '%s', which has %s; choose another folder", result->folder,
                        record->is_adapter ? "a model" : "an adapter");
}

// Tries the highest part of the path that does not exist yet.
static bool check_writable(const char *path, int64_t bytes, SnugIoError *error) {
  char place[PATH_MAX];
  char parent[PATH_MAX];
  snprintf(parent, sizeof parent, "%s", path);
  do {
    memcpy(place, parent, sizeof place);
    parent_of(place, parent);
  } while (access(parent, F_OK) != 0 && strcmp(parent, place) != 0);
  SnugSink *sink = snug_sink_open(place, error);
  if (sink == NULL) {
    return false;
  }
  snug_sink_discard(sink);
  struct statvfs disk;
  return statvfs(parent, &disk) != 0 || disk.f_blocks == 0 ||
         disk.f_bavail * disk.f_frsize >= (uint64_t)bytes ||
         snug_io_fail(error,
                      "%s: cannot write: it takes %" PRId64 " bytes, and the disk has %" PRIu64
                      " free",
                      path, bytes, (uint64_t)disk.f_bavail * disk.f_frsize);
}

static int64_t tensor_bytes(const SnugResult *result) {
  int64_t bytes = 0;
  int64_t count = 0;
  for (const SnugTunedTensor *tuned = tuned_tensors(result, &count); count-- > 0; tuned++) {
    SnugTensor tensor = described(result, tuned);
    bytes += snug_shape_bytes(&tensor.shape, tensor.element);
  }
  return bytes;
}

bool snug_result_open(SnugResult *result, const SnugTextRecord *record, const char *folder,
                      SnugClaims *claims, SnugIoError *error) {
  int64_t files = record->tuning.files.bytes / (int64_t)sizeof(SnugTunedFile);
  int64_t origins = record->tuning.origins.bytes / (int64_t)sizeof(SnugTextSlice);
  *result =
      (SnugResult){record, folder, claims, .files = calloc((size_t)files, sizeof *result->files),
                   .origins = (SnugFile **)calloc((size_t)origins + 1, sizeof(SnugFile *))};
  if (result->files == NULL || result->origins == NULL) {
    return snug_io_no_memory(error);
  }
  result->file_count = files;
  result->origin_count = origins;
  bool ok = check_kind(result, error) && open_origins(result, claims, error) &&
            open_file(result, 0, claims, error);
  for (int64_t i = 1; ok && i < files; i++) {
    ok = open_file(result, i, claims, error);
  }
  ok = ok && check_replaced(result, error);
  for (int64_t i = 0; ok && i < files; i++) {
    ok = check_writable(result->files[i].path, i == 0 ? tensor_bytes(result) : 0, error);
  }
  return ok;
}

// Writing

static bool make_parent(const char *path, SnugIoError *error) {
  char parent[PATH_MAX];
  parent_of(path, parent);
  return snug_make_folders(parent) ||
         snug_io_fail(error, "%s: cannot make the folder: %s", parent, strerror(errno));
}

bool snug_result_make_folder(SnugResult *result, SnugIoError *error) {
  result->is_made = access(result->folder, F_OK) != 0;
  return make_parent(result->files[0].path, error);
}

typedef struct TensorSource {
  const SnugResult *result;
  SnugContext *context;
  SnugTensor *tensors;
  const SnugTunedTensor **tuned; // For each of them.
  void *piece;
} TensorSource;

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  const TensorSource *source = owner;
  const SnugTunedTensor *tuned = source->tuned[tensor - source->tensors];
  const char *state = snug_text_at(source->result->record, tuned->state);
  if (state != NULL) {
    SnugStatus status =
        snug_read_state(source->context, state, tuned->place + offset, source->piece, bytes);
    return snug_succeeded(status, snug_error(source->context), error) ? source->piece : NULL;
  }
  const SnugFile *origin = source->result->origins[tuned->origin];
  int64_t width = snug_element_bytes(tensor->element);
  return snug_file_read_range(origin, snug_file_tensor(origin, tuned->place), tensor->element,
                              offset / width, bytes / width, source->piece, error)
             ? source->piece
             : NULL;
}

static bool write_tensors(TensorSource *source, int64_t file, const SnugMetadataList *metadata,
                          SnugIoError *error) {
  SnugContents contents = {source->tensors, 0, metadata->items, metadata->count, fetch, source};
  int64_t count = 0;
  for (const SnugTunedTensor *tuned = tuned_tensors(source->result, &count); count-- > 0; tuned++) {
    if (tuned->file == file) {
      source->tuned[contents.tensor_count] = tuned;
      source->tensors[contents.tensor_count++] = described(source->result, tuned);
    }
  }
  return snug_safetensors_write(source->result->files[file].sink, &contents, error);
}

static bool write_drafts(TensorSource *source, SnugIoError *error) {
  const SnugResult *result = source->result;
  SnugMetadataList metadata = {0};
  snug_metadata_add(&metadata, "format", "", "pt");
  snug_metadata_add(&metadata, VERSION_KEY, "", VERSION);
  bool ok = true;
  for (SnugResultFile *file = result->files; ok && file < result->files + result->file_count;
       file++) {
    ok = make_parent(file->path, error) && (file->sink = snug_sink_open(file->path, error)) != NULL;
    if (ok && file->content != NULL) {
      ok = read_through(file->content, file->sink, &file->crc) ||
           snug_io_fail(error, "cannot read the model's %s: %s", file->name, strerror(errno));
      snug_metadata_add(&metadata, FILE_KEY, file->name, "%" PRIu32, file->crc);
    }
  }
  ok = ok && (!metadata.is_incomplete || snug_io_no_memory(error));
  for (int64_t i = 0; ok && i < result->file_count; i++) {
    ok = (result->files[i].content != NULL || write_tensors(source, i, &metadata, error)) &&
         snug_sink_sync(result->files[i].sink, error);
  }
  snug_metadata_free(&metadata);
  return ok;
}

// What only the earlier result had, such as another model's chat template, would pass for a part of
// the new one. The command's own files are claimed, and stay.
static bool remove_leftovers(const SnugResult *result, const SnugFile *earlier,
                             SnugIoError *error) {
  for (const char *key = NULL; (key = snug_file_next_key(earlier, key)) != NULL;) {
    if (strncmp(key, FILE_KEY, strlen(FILE_KEY)) != 0 || strstr(key, "../") != NULL) {
      continue;
    }
    const char *name = key + strlen(FILE_KEY);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", result->folder, name);
    uint32_t crc = 0;
    if (!snug_is_claimed(result->claims, path) && find_crc(path, &crc) &&
        is_recorded(earlier, name, crc) && unlink(path) != 0) {
      return snug_io_fail(error, "%s: cannot remove this part of the earlier result: %s", path,
                          strerror(errno));
    }
  }
  return true;
}

// The folder is checked again, since training may have taken days.
bool snug_result_write(SnugResult *result, SnugContext *context, SnugIoError *error) {
  int64_t count = 0;
  tuned_tensors(result, &count);
  TensorSource source = {result, context, calloc((size_t)count + 1, sizeof *source.tensors),
                         (const SnugTunedTensor **)calloc((size_t)count + 1, sizeof(void *)),
                         malloc(SNUG_PIECE_BYTES)};
  bool ok = source.tensors != NULL && source.tuned != NULL && source.piece != NULL
                ? check_replaced(result, error) && write_drafts(&source, error)
                : snug_io_no_memory(error);
  SnugFile *earlier = open_earlier(result->files[0].path);
  ok = ok && (earlier == NULL || remove_leftovers(result, earlier, error));
  snug_file_close(earlier);
  for (int64_t i = 0; ok && i < result->file_count; i++) {
    ok = snug_sink_commit(result->files[i].sink, error);
    result->files[i].sink = NULL;
  }
  free(source.tensors);
  free((void *)source.tuned);
  free(source.piece);
  return ok;
}

void snug_result_close(SnugResult *result) {
  for (int64_t i = 0; i < result->file_count; i++) {
    SnugResultFile *file = &result->files[i];
    if (file->sink != NULL) {
      snug_sink_discard(file->sink);
    }
    if (file->content != NULL) {
      fclose(file->content);
    }
    free(file->path);
  }
  for (int64_t i = 0; i < result->origin_count; i++) {
    snug_file_close(result->origins[i]);
  }
  if (result->is_made) {
    rmdir(result->folder);
  }
  free(result->files);
  free((void *)result->origins);
}
