// Recognises the kinds of file that people mistake for weights or a model, and has advice for each.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/lookalike.h"

#include <stdint.h>
#include <string.h>

#include "io/formats.h"

typedef struct FileKind {
  const char *signature; // Null for the end of the table.
  size_t offset;         // Of the signature.
  const char *also;      // Null, or what must stand somewhere among the first bytes too.
  const char *name;
  const char *for_tensors; // Advice, or null if that is what such a file holds.
  const char *for_onnx;
} FileKind;

#define ALWAYS(advice) advice, advice
#define FROM_PYTORCH                                                                               \
  "load it in PyTorch and save its tensors with safetensors.torch.save_file",                      \
      "load it in PyTorch and export the model with torch.onnx.export"
#define FROM_KERAS                                                                                 \
  "load it in Keras and save its weights with numpy.savez",                                        \
      "load it in Keras and export the model as ONNX"
#define FROM_ORIGINAL                                                                              \
  "get the model's original weights as .safetensors", "get the original model and export it as "   \
                                                      "ONNX"
#define AS_WEIGHTS NULL, "such a file is given with --weights, to a model written in Snug"
#define DOWNLOAD_AGAIN ALWAYS("download the file itself, not the page about it or an error's")
#define FROM_GGML "get the model as a GGUF file", "get the original model and export it as ONNX"
#define OLD_GGML "in one of the GGML formats that GGUF replaced"
#define PICKLE "a Python pickle, such as an old PyTorch checkpoint, which is never read"

// The first that matches counts. Signatures of text may follow white space, and ignore case.
static const FileKind kinds[] = {
    {"version https://git-lfs", 0, NULL, "a Git LFS pointer",
     ALWAYS("`git lfs pull` fetches the real file")},
    {"/annex/objects/", 0, NULL, "a git-annex pointer",
     ALWAYS("`git annex get` fetches the real file")},
    {"<!doctype html", 0, NULL, "an HTML page", DOWNLOAD_AGAIN},
    {"<html", 0, NULL, "an HTML page", DOWNLOAD_AGAIN},
    {"<?xml", 0, NULL, "an XML document", DOWNLOAD_AGAIN},
    {"{", 0, "\"weight_map\"", "the index of a sharded checkpoint",
     "only --weights takes one, with a name that ends in .json",
     "such a file is given with --weights, to a model written in Snug"},
    {"{", 0, "\"", "JSON text",
     ALWAYS("a configuration, or a server's error, may have taken the file's place")},
    {"PK\x03\x04", 0, "data.pkl", "a PyTorch checkpoint, which is a Python pickle", FROM_PYTORCH},
    {"PK\x03\x04", 0, "metadata.json", "a Keras archive", FROM_KERAS},
    {"PK\x03\x04", 0, ".npy", "a .npz file of tensors", AS_WEIGHTS},
    {"PK\x03\x04", 0, NULL, "a zip archive", NULL,
     "unpack it or, if PyTorch saved it, export the model with torch.onnx.export"},
    {SNUG_NPY_MAGIC, 0, NULL, "a .npy file of one tensor", AS_WEIGHTS},
    {"\x80\x02", 0, NULL, PICKLE, FROM_PYTORCH},
    {"\x80\x03", 0, NULL, PICKLE, FROM_PYTORCH},
    {"\x80\x04", 0, NULL, PICKLE, FROM_PYTORCH},
    {"\x80\x05", 0, NULL, PICKLE, FROM_PYTORCH},
    {"\x89HDF", 0, NULL, "an HDF5 file", FROM_KERAS},
    {SNUG_GGUF_MAGIC, 0, NULL, "a GGUF file", AS_WEIGHTS},
    {"lmgg", 0, NULL, OLD_GGML, FROM_GGML},
    {"fmgg", 0, NULL, OLD_GGML, FROM_GGML},
    {"tjgg", 0, NULL, OLD_GGML, FROM_GGML},
    {"algg", 0, NULL, OLD_GGML, FROM_GGML},
    {"TFL3", 4, NULL, "a TensorFlow Lite model", FROM_ORIGINAL},
    {"ORTM", 4, NULL, "a model in ONNX Runtime's own format", FROM_ORIGINAL},
    {"\x1f\x8b", 0, NULL, "compressed with gzip", ALWAYS("`gunzip` unpacks it")},
    {"\x28\xb5\x2f\xfd", 0, NULL, "compressed with Zstandard", ALWAYS("`unzstd` unpacks it")},
    {"\xfd\x37zXZ", 0, NULL, "compressed with xz", ALWAYS("`unxz` unpacks it")},
    {"ustar", 257, NULL, "a tar archive", ALWAYS("`tar -xf` unpacks it")},
    {0},
};

static const FileKind safetensors = {"", 0, NULL, "a .safetensors file of tensors", AS_WEIGHTS};
static const FileKind onnx = {
    "", 0, NULL, "an ONNX model", "it holds its own weights, so give it as the model", NULL};

bool snug_looks_like_safetensors(const void *start, size_t bytes) {
  return bytes > 8 && ((const char *)start)[8] == '{' && memchr(start, '\0', 8) != NULL;
}

// Protocol buffers have no signature. A model's first field is its small IR version, and the next
// is a string or a message: the producer, its version, the domain, a description or the graph.
static bool looks_like_onnx(const uint8_t *start, size_t bytes) {
  return bytes > 3 && start[0] == 0x08 && start[1] < 0x20 &&
         (start[2] == 0x28 || (start[2] < 0x40 && start[2] % 8 == 2));
}

static bool matches(const FileKind *kind, const char *start, size_t bytes) {
  size_t length = strlen(kind->signature);
  size_t at = kind->offset;
  bool is_text = strchr("<{", kind->signature[0]) != NULL;
  while (is_text && at < bytes && start[at] != '\0' && strchr(" \t\r\n", start[at]) != NULL) {
    at++;
  }
  return at + length <= bytes &&
         (is_text ? strncasecmp : strncmp)(start + at, kind->signature, length) == 0 &&
         (kind->also == NULL || memmem(start, bytes, kind->also, strlen(kind->also)) != NULL);
}

// The two kinds without a signature come first, since their next bytes can spell any other's.
static const FileKind *recognise(const void *start, size_t bytes) {
  if (looks_like_onnx(start, bytes)) {
    return &onnx;
  }
  if (snug_looks_like_safetensors(start, bytes)) {
    return &safetensors;
  }
  for (const FileKind *kind = kinds; kind->signature != NULL; kind++) {
    if (matches(kind, start, bytes)) {
      return kind;
    }
  }
  return NULL;
}

bool snug_is_lookalike(const void *start, size_t bytes, SnugWanted wanted, SnugIoError *error) {
  const FileKind *kind =
      recognise(start, bytes < SNUG_LOOKALIKE_BYTES ? bytes : SNUG_LOOKALIKE_BYTES);
  bool wants_onnx = wanted == SNUG_WANTED_ONNX;
  const char *advice = kind == NULL ? NULL : (wants_onnx ? kind->for_onnx : kind->for_tensors);
  if (advice != NULL) {
    snug_io_fail(error, "not %s: it is %s; %s", wants_onnx ? "an ONNX model" : SNUG_TENSOR_FILE,
                 kind->name, advice);
  }
  return advice != NULL;
}
