// Gathers the generated files, the runtime that is embedded in the compiler, and the `main` that
// ties them together.
#include "codegen/toolchain/sources.h"

#include <ctype.h>
#include <string.h>

#include "support/embedded.h"
#include "support/text.h"

#define KERNELS_FOLDER "runtime/core/kernels/"
#define INCLUDE "#include \""

extern const EmbeddedFile runtime_files[];

static SourceFile source_from_text(const char *path, const char *text, SourcePart part) {
  return (SourceFile){.path = path, .text = text, .length = strlen(text), .part = part};
}

static const char *runtime_text(Context *context, const char *path) {
  for (const EmbeddedFile *file = runtime_files; file->path; file++) {
    if (strcmp(file->path, path) == 0) {
      return file->text;
    }
  }
  fail_internal(context, "the runtime has no file '%s'", path);
}

static const char *included_path(Context *context, const char *line) {
  const char *path = line + strlen(INCLUDE);
  return string_format(context, "%.*s", (int)strcspn(path, "\"\n"), path);
}

// Copies a header, with the text of each runtime header in the place of its #include.
static void append_inlined(Text *text, const char *header) {
  while (*header) {
    size_t length = strcspn(header, "\n");
    length += header[length] == '\n';
    if (string_starts_with(header, INCLUDE)) {
      append_inlined(text, runtime_text(text->context, included_path(text->context, header)));
    } else {
      text_append_bytes(text, header, length);
    }
    header += length;
  }
}

static void add_generated(Context *context, SourceFiles *sources, EmittedFiles files) {
  FOR_EACH (file, files) {
    SourceFile source = {file.name, file.text, file.length, PART_MODEL, file.uses_target, true};
    if (sources->count == 0) {
      Text header = text_new(context);
      append_inlined(&header, string_format(context, "%.*s", (int)file.length, file.text));
      source.text = text_string(&header);
      source.length = header.length;
    }
    PUSH(context, *sources, source);
  }
}

static SourcePart runtime_part(const char *path) {
  if (string_starts_with(path, KERNELS_FOLDER)) {
    return PART_MODEL;
  }
  bool is_runner = string_starts_with(path, "runner/") || string_starts_with(path, "io/");
  return is_runner && !string_starts_with(path, "runner/tokenizer/") ? PART_RUNNER : PART_CORE;
}

// The sampler works on vectors between two calls, while the other threads wait and soon fall
// asleep.
static bool uses_target(const char *path) {
  return runtime_part(path) == PART_MODEL || strcmp(path, "runner/text/sampler.c") == 0;
}

static bool target_needs(const Target *target, const char *path) {
  if (string_starts_with(path, DISTRIBUTED_FOLDER)) {
    const char *other = target->kind == TARGET_CUDA ? "/mpi" : "/nccl";
    return target->fewest_ranks > 0 && !strstr(path, other);
  }
  if (string_starts_with(path, "runtime/cuda/")) {
    return target->kind == TARGET_CUDA;
  }
  if (string_starts_with(path, KERNELS_FOLDER)) {
    return target->kind == TARGET_CPU;
  }
  return !strstr(path, "/blas/") || target->gemm == GEMM_OPENBLAS;
}

static bool needs_tokenizer(const char *path) {
  return string_ends_with(path, ".c") && (string_starts_with(path, "runner/text/") ||
                                          string_starts_with(path, "runner/tokenizer/"));
}

static bool is_runtime_kernel(SourceFile source) {
  return string_starts_with(source.path, KERNELS_FOLDER) && !source_is_header(source);
}

// Whether the caller names any function that the kernel's file defines for others.
static bool names_any(Context *context, SourceFile caller, SourceFile kernel) {
  for (const char *line = strchr(kernel.text, '\n'); line; line = strchr(line + 1, '\n')) {
    const char *end = line + 1 + strcspn(line + 1, "(\n");
    const char *name = end;
    while (isalnum((unsigned char)name[-1]) || name[-1] == '_') {
      name--;
    }
    bool is_definition = *end == '(' && islower((unsigned char)line[1]) &&
                         !string_starts_with(line + 1, "static ") &&
                         string_starts_with(name, "snug_");
    if (is_definition &&
        strstr(caller.text, string_format(context, "%.*s(", (int)(end - name), name))) {
      return true;
    }
  }
  return false;
}

// Each of the runtime's kernels takes up to a second to compile, and most models use one or two.
// They may call each other, also from their own headers.
static SourceFiles without_unused_kernels(Context *context, SourceFiles all) {
  SourceFiles callers = {0};
  FOR_EACH (source, all) {
    if (source.is_generated) {
      PUSH(context, callers, source);
    }
  }
  for (int next = 0; next < callers.count; next++) {
    SourceFile caller = callers.items[next];
    SourceFiles headers =
        caller.is_generated ? (SourceFiles){0} : source_headers(context, caller, all);
    FOR_EACH (source, all) {
      bool is_new =
          string_starts_with(source.path, KERNELS_FOLDER) && !sources_find(callers, source.path);
      if (is_new && (sources_find(headers, source.path) ||
                     (is_runtime_kernel(source) && names_any(context, caller, source)))) {
        PUSH(context, callers, source);
      }
    }
  }
  SourceFiles used = {0};
  FOR_EACH (source, all) {
    if (!is_runtime_kernel(source) || sources_find(callers, source.path)) {
      PUSH(context, used, source);
    }
  }
  return used;
}

// Its name has a dash, which no generated file's has.
static SourceFile main_source(Context *context, const char *name) {
  const char *text = string_format(context,
                                   "#include \"runner/runner.h\"\n\n"
                                   "extern const SnugModel %s_model;\n\n"
                                   "int main(int argc, char **argv) {\n"
                                   "  return snug_runner_main(&%s_model, argc, argv);\n"
                                   "}\n",
                                   name, name);
  return source_from_text(string_format(context, "%s-main.c", name), text, PART_RUNNER);
}

SourceFiles package_sources(Context *context, const Package *package, SourcePart last) {
  SourceFiles sources = {0};
  add_generated(context, &sources, package->files);
  for (const EmbeddedFile *file = runtime_files; file->path; file++) {
    SourcePart part = runtime_part(file->path);
    if (part <= last && target_needs(&package->target, file->path) &&
        (package->text.has_tokenizer || !needs_tokenizer(file->path))) {
      PUSH(
          context, sources,
          (SourceFile){file->path, file->text, file->length, part, uses_target(file->path), false});
    }
  }
  if (last == PART_RUNNER) {
    PUSH(context, sources, main_source(context, package->name));
  }
  return without_unused_kernels(context, sources);
}

bool source_is_header(SourceFile source) {
  return string_ends_with(source.path, ".h") || string_ends_with(source.path, ".cuh");
}

const SourceFile *sources_find(SourceFiles sources, const char *path) {
  FOR_EACH (source, sources) {
    if (strcmp(source.path, path) == 0) {
      return &sources.items[source_at];
    }
  }
  return NULL;
}

SourceFiles source_headers(Context *context, SourceFile source, SourceFiles all) {
  SourceFiles headers = {0};
  for (int next = -1; next < headers.count; next++) {
    const char *text = next < 0 ? source.text : headers.items[next].text;
    for (const char *at = strstr(text, INCLUDE); at; at = strstr(at + 1, INCLUDE)) {
      const char *path = included_path(context, at);
      const SourceFile *header = sources_find(headers, path) ? NULL : sources_find(all, path);
      if (header) {
        PUSH(context, headers, *header);
      }
    }
  }
  return headers;
}

const char *assembly_string(Context *context, const char *string) {
  Text text = text_new(context);
  text_append(&text, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    if (isalnum(*at) || strchr("/._-", *at)) {
      text_append_bytes(&text, at, 1);
    } else {
      text_format(&text, "\\%03o", *at);
    }
  }
  text_append(&text, "\"");
  return text_string(&text);
}

SourceFile text_source(Context *context, const Package *package, const char *data_path) {
  const char *name = package->name;
  const char *text = string_format(context,
                                   "/* The model's tokenizer, and its settings for text. */\n"
                                   "  .section .rodata\n"
                                   "  .balign 64\n"
                                   "  .globl %s_text_block\n"
                                   "  .hidden %s_text_block\n"
                                   "%s_text_block:\n"
                                   "  .incbin %s\n"
                                   "  .section .note.GNU-stack, \"\", %%progbits\n",
                                   name, name, name, assembly_string(context, data_path));
  return source_from_text(string_format(context, "%s-text.S", name), text, PART_MODEL);
}

const char *runner_libraries(TextBlock text) {
  return text.has_tokenizer ? RUNNER_LIBRARIES " " TOKENIZER_LIBRARIES : RUNNER_LIBRARIES;
}

const char *shared_libraries(TextBlock text) {
  return text.has_tokenizer ? "-Wl,--exclude-libs,libpcre2-8.a:libutf8proc.a " TOKENIZER_LIBRARIES
                            : "";
}

const char *device_flags(const Target *target) {
  return target->keep_subnormals ? "--std=c++17" : "--std=c++17 --ftz=true";
}

const char *model_libraries(const Target *target) {
  if (target->kind == TARGET_CUDA) {
    // The driver and cuBLAS are loaded when a context is made.
    return target->fewest_ranks > 0 ? "-l:libnccl.so.2 -ldl -lm -pthread" : "-ldl -lm -pthread";
  }
  return target->gemm == GEMM_OPENBLAS ? "-lopenblas -lm -pthread" : "-lm -pthread";
}
