// Writes a model as a folder of sources, with a Makefile that builds what `snug compile` would.
#include "codegen/toolchain/constants.h"
#include "codegen/toolchain/images.h"
#include "codegen/toolchain/provenance.h"
#include "support/text.h"

#define FAT_BINARY "build/objects/kernels.fatbin"

static const char rules[] =
    "\n"
    "objects = $(addprefix build/objects/,$(addsuffix .o,$(basename $(1))))\n"
    "\n"
    ".PHONY: all executable lib clean\n"
    ".DELETE_ON_ERROR:\n"
    "all: executable lib\n"
    "executable: build/$(NAME)\n"
    "lib: build/lib$(NAME).so build/lib$(NAME).a\n"
    "clean:\n"
    "\trm -rf build/objects build/$(NAME) build/lib$(NAME).so build/lib$(NAME).a "
    "$(WEIGHTS:%=build/%)\n"
    "\n"
    "build/$(NAME): $(call objects,$(MODEL) $(CORE) $(RUNNER))\n"
    "\t$(CC) $(CFLAGS) $(LDFLAGS) " LINK_FLAGS " -o $@ $^ $(RUNNER_LIBS) $(MODEL_LIBS)\n"
    "\n"
    "build/lib$(NAME).so: $(call objects,$(MODEL) $(CORE))\n"
    "\t$(CC) $(CFLAGS) $(LDFLAGS) " SHARED_FLAGS
    " -Wl,-soname,$(@F) -o $@ $^ $(SHARED_LIBS) $(MODEL_LIBS)\n"
    "\n"
    "build/lib$(NAME).a: build/objects/whole-model.o $(call objects,$(CORE))\n"
    "\trm -f $@\n"
    "\t$(AR) qcs $@ $^\n"
    "\n"
    "# Shows only the model's own names, so that each model in a program keeps its kernels.\n"
    "build/objects/whole-model.o: $(call objects,$(MODEL))\n"
    "\t$(CC) -r -nostdlib -o $@ $^\n"
    "\t$(OBJCOPY) --wildcard --keep-global-symbol '$(NAME)_*' $@\n"
    "\n"
    "# The other files run on any CPU, so that a wrong one gets a message.\n"
    "$(call objects,$(TUNED)): SNUG_FLAGS += $(CPU_FLAG)\n"
    "\n"
    "build/objects/%.o: %.c $(HEADERS) Makefile\n"
    "\t@mkdir -p $(@D)\n"
    "\t$(CC) $(SNUG_FLAGS) $(CPPFLAGS) $(CFLAGS) -iquote . -c $< -o $@\n"
    "\n"
    "build/objects/%.o: %.S %.bin\n"
    "\t@mkdir -p $(@D)\n"
    "\t$(CC) $(CFLAGS) -c $< -o $@\n";

static const char device_rules[] =
    "\n"
    "build/objects/$(NAME)-images.o: $(NAME)-images.S " FAT_BINARY "\n"
    "\t$(CC) $(CFLAGS) -c $< -o $@\n"
    "\n" FAT_BINARY ": $(KERNELS) $(HEADERS) Makefile\n"
    "\t@mkdir -p $(@D)\n"
    "\t$(NVCC) -fatbin $(ARCHS) $(DEVICE_FLAGS) $(NVCCFLAGS) -I . $< -o $@\n";

// A program looks for the file beside itself. A second name for it takes no space.
static const char weights_rules[] = "\n"
                                    "executable lib: build/$(WEIGHTS)\n"
                                    "build/$(WEIGHTS): $(WEIGHTS)\n"
                                    "\t@mkdir -p $(@D)\n"
                                    "\tln -f $< $@ || cp $< $@\n";

static const char mpi_settings[] = "MPICC ?= mpicc\n"
                                   "MPI_FLAGS := $(wordlist 2,999,$(shell $(MPICC) -show))\n"
                                   "SNUG_FLAGS += $(filter -I% -D%,$(MPI_FLAGS))\n"
                                   "MODEL_LIBS += $(filter-out -I% -D%,$(MPI_FLAGS))\n";

enum { LIST_TUNED = PART_RUNNER + 1, LIST_HEADERS, LIST_COUNT };

static bool is_listed(int list, SourceFile source) {
  if (source_is_header(source)) {
    return list == LIST_HEADERS;
  }
  if (string_ends_with(source.path, ".cu")) {
    return false;
  }
  return list == (int)source.part || (list == LIST_TUNED && source.uses_target);
}

static void append_lists(Text *text, SourceFiles sources) {
  static const char *const names[LIST_COUNT] = {
      [PART_MODEL] = "MODEL", [PART_CORE] = "CORE",       [PART_RUNNER] = "RUNNER",
      [LIST_TUNED] = "TUNED", [LIST_HEADERS] = "HEADERS",
  };
  for (int list = 0; list < LIST_COUNT; list++) {
    text_format(text, "\n%s =", names[list]);
    FOR_EACH (source, sources) {
      if (is_listed(list, source)) {
        text_format(text, " \\\n  %s", source.path);
      }
    }
    text_append(text, "\n");
  }
}

static void append_device_settings(Text *text, const Package *package) {
  const Target *target = &package->target;
  text_format(text,
              "NVCC ?= nvcc\n"
              "KERNELS = %s_kernels.cu\n"
              "DEVICE_FLAGS = %s\n"
              "ARCHS = -gencode arch=compute_%d,code=compute_%d",
              package->name, device_flags(target), target->archs[0], target->archs[0]);
  for (int i = 0; i < target->arch_count; i++) {
    text_format(text, " \\\n  -gencode arch=compute_%d,code=sm_%d", target->archs[i],
                target->archs[i]);
  }
  text_append(text, "\n");
}

static void write_makefile(Context *context, const Package *package, SourceFiles sources,
                           const char *path) {
  Text text = text_new(context);
  text_format(&text,
              "%s `make` puts an executable and two libraries in build/.\n"
              "# The executable needs Jansson and zlib%s; `make lib` does not.\n\n"
              "NAME = %s\n"
              "SNUG_FLAGS = %s\n"
              "CPU_FLAG = %s\n"
              "MODEL_LIBS = %s\n"
              "RUNNER_LIBS = %s\n"
              "SHARED_LIBS = %s\n"
              "OBJCOPY ?= objcopy\n",
              MAKEFILE_MARK, package->text.has_tokenizer ? ", PCRE2 and utf8proc" : "",
              package->name, COMPILE_FLAGS, package->target.cc_flag,
              model_libraries(&package->target), runner_libraries(package->text),
              shared_libraries(package->text));
  bool is_cuda = package->target.kind == TARGET_CUDA;
  if (is_cuda) {
    append_device_settings(&text, package);
  }
  text_append(&text, package->target.fewest_ranks > 0 ? mpi_settings : "");
  if (package->weights_path) {
    text_format(&text, "WEIGHTS = %s\n", path_name(package->weights_path));
  }
  bool needs_flag =
      constants_are_large(package) && string_starts_with(package->target.cpu, "aarch64");
  text_append(&text, needs_flag ? "LDFLAGS += " FAR_CONSTANTS_FLAG "\n" : "");
  append_lists(&text, sources);
  text_format(&text, "%s%s%s", rules, is_cuda ? device_rules : "",
              package->weights_path ? weights_rules : "");
  file_write(context, path, text.bytes, text.length);
}

void package_source(Context *context, const Package *package, const char *folder) {
  const char *data_name = string_format(context, "%s-constants.bin", package->name);
  SourceFiles sources = package_sources(context, package, PART_RUNNER);
  PUSH(context, sources, constants_source(context, package, data_name));
  if (package->text.bytes) {
    const char *text_name = string_format(context, "%s-text.bin", package->name);
    file_write(context, path_join(context, folder, text_name), package->text.bytes,
               package->text.length);
    PUSH(context, sources, text_source(context, package, text_name));
  }
  if (package->target.kind == TARGET_CUDA) {
    Image image = {.path = FAT_BINARY};
    PUSH(context, sources, images_source(context, package->name, (Images){&image, 1, 0}));
  }
  FOR_EACH (source, sources) {
    file_write(context, path_join(context, folder, source.path), source.text, source.length);
  }
  write_makefile(context, package, sources, path_join(context, folder, "Makefile"));
  constants_save(package, path_join(context, folder, data_name), 0);
}
