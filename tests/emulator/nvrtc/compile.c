// Runs the host's C++ compiler twice. The first run only preprocesses, without the built-ins: its
// output shows the kernels and their launch bounds, whatever macros declare them, and is the key by
// which a program is compiled once for all architectures. The second makes the shared object.
#include "tests/emulator/nvrtc/compile.h"

#include "tests/emulator/device/interface.h"
#include "tests/emulator/image.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAIN "emulator.cpp"
#define OUTPUT "emulator.out"
#define MESSAGES "emulator.log"
#define COMMON_WORDS EMULATOR_COMPILER, "-std=c++17", "-nostdinc", "-I.", MAIN, "-o", OUTPUT
#define FOR_LLVM(option) "-mllvm", option

static const char BUILTINS[] = EMULATOR_DEVICE_FOLDER "/builtins.cuh";

static const char *const PREPROCESS[] = {COMMON_WORDS, "-E", "-P", NULL};

// The optimiser is what contracts a multiply and an add from different functions. GCC's does not
// while it checks alignment. The kernel's variant of the address sanitizer needs no library: it
// calls a function before each access. Most kernels run only briefly, so the back end spares itself
// the passes that only polish.
static const char *const COMPILE[] = {COMMON_WORDS,
                                      "-include",
                                      BUILTINS,
                                      "-O1",
#ifdef __x86_64__
                                      "-march=native",
#endif
                                      "-ffp-contract=off", // A pragma turns it on.
                                      "-fno-builtin",
                                      "-fPIC",
                                      "-fno-plt",
                                      "-fvisibility=hidden",
                                      "-fsigned-char",
                                      "-fno-exceptions",
                                      "-fno-asynchronous-unwind-tables",
                                      "-fno-stack-protector",
                                      "-fsanitize=kernel-address,alignment",
                                      "-fno-sanitize-recover=alignment",
                                      FOR_LLVM("-asan-instrumentation-with-call-threshold=0"),
                                      FOR_LLVM("-asan-memory-access-callback-prefix=emulator_"),
                                      FOR_LLVM("-asan-globals=0"),
                                      FOR_LLVM("-asan-stack=0"),
                                      FOR_LLVM("-disable-lsr"),
                                      FOR_LLVM("-optimize-regalloc=0"),
                                      FOR_LLVM("-enable-misched=0"),
                                      FOR_LLVM("-disable-machine-licm"),
                                      FOR_LLVM("-disable-machine-cse"),
                                      FOR_LLVM("-disable-machine-sink"),
                                      FOR_LLVM("-disable-block-placement"),
                                      FOR_LLVM("-disable-branch-fold"),
                                      FOR_LLVM("-disable-tail-duplicate"),
                                      FOR_LLVM("-disable-early-taildup"),
                                      FOR_LLVM("-disable-copyprop"),
                                      FOR_LLVM("-disable-peephole"),
                                      "-w",
                                      "-shared",
                                      "-nostdlib",
                                      EMULATOR_DRIVER,
                                      "-lm",
                                      "-lgcc",
                                      NULL};

// Files

static void write_file(const char *folder, const char *name, const Bytes *text) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    mkdir(path, 0700);
    *slash = '/';
  }
  FILE *file = fopen(path, "wbe");
  if (!file || fwrite(text->data, 1, text->size, file) != text->size || fclose(file) != 0) {
    give_up("cannot write %s: %s", path, strerror(errno));
  }
}

static void read_file(const char *folder, const char *name, Bytes *text) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  bytes_add_file(text, path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
  (void)status, (void)type, (void)place;
  return remove(path);
}

// Runs the compiler on a text, in the folder. Gives its output, or else adds to the log.
static bool run_compiler(const char *const *words, const char *folder, const Bytes *text,
                         Bytes *output, Bytes *log) {
  write_file(folder, MAIN, text);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, MESSAGES, O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  pid_t child = 0;
  int error = posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error) {
    bytes_print(log, "error: cannot run %s: %s\n", words[0], strerror(error));
    return false;
  }
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  read_file(folder, status == 0 ? OUTPUT : MESSAGES, status == 0 ? output : log);
  return status == 0;
}

// Kernels

typedef struct Span {
  const char *start;
  int length;
} Span;

// The next word, or else the next group in parentheses, or else one character.
static Span next_token(const char **text) {
  const char *start = *text + strspn(*text, " \t\n");
  const char *end = start;
  while (isalnum((unsigned char)*end) || *end == '_') {
    end++;
  }
  for (int depth = 0; *end && (end == start || depth > 0); end++) {
    depth += (*end == '(') - (*end == ')');
  }
  *text = end;
  return (Span){start, (int)(end - start)};
}

static bool is_word(Span span, const char *word) {
  return strlen(word) == (size_t)span.length && strncmp(span.start, word, span.length) == 0;
}

// Finds the name and the launch bounds of the next kernel that the text defines.
static bool next_kernel(const char **text, Span *name, Span *bounds) {
  while ((*text = strstr(*text, "__global__"))) {
    *bounds = (Span){"()", 2};
    Span previous = next_token(text);
    Span token = next_token(text);
    for (; token.length > 0 && !strchr("{;", *token.start); token = next_token(text)) {
      if (is_word(previous, "__launch_bounds__")) {
        *bounds = token;
      } else if (*token.start == '(' && !is_word(previous, "__attribute__")) {
        *name = previous;
      }
      previous = token;
    }
    if (*token.start == '{') {
      return true;
    }
  }
  return false;
}

static bool check_shared_memory(const char *preprocessed, const Bytes *object, Bytes *log) {
  SharedVariable *variables = image_shared_variables(object);
  bool fits = true;
  for (Span name = {"", 0}, bounds; next_kernel(&preprocessed, &name, &bounds);) {
    Bytes kernel = {0};
    bytes_add(&kernel, name.start, name.length);
    size_t bytes = 0;
    for (const SharedVariable *variable = variables; variable->symbol; variable++) {
      bytes += shared_belongs_to(variable, kernel.data) ? variable->bytes : 0;
    }
    if (bytes > EMULATOR_MOST_SHARED_BYTES) {
      bytes_print(log, "error: %s has %zu bytes of shared memory, and the limit is %d\n",
                  kernel.data, bytes, EMULATOR_MOST_SHARED_BYTES);
      fits = false;
    }
    bytes_free(&kernel);
  }
  free(variables);
  return fits;
}

// Compiling once

typedef struct Compilation {
  struct Compilation *next;
  Bytes preprocessed;
  pthread_mutex_t lock; // Over the rest.
  bool has_succeeded;
  Bytes object;
} Compilation;

static Compilation *find_compilation(const Bytes *preprocessed) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static Compilation *all;
  pthread_mutex_lock(&lock);
  Compilation *found = all;
  while (found && strcmp(found->preprocessed.data, preprocessed->data) != 0) {
    found = found->next;
  }
  if (!found) {
    found = zeroed(sizeof *found);
    bytes_add(&found->preprocessed, preprocessed->data, preprocessed->size);
    pthread_mutex_init(&found->lock, NULL);
    found->next = all;
    all = found;
  }
  pthread_mutex_unlock(&lock);
  return found;
}

// Kernels that are never run need only their names, which takes no time to compile.
static void export_kernels(const char *preprocessed, Bytes *text) {
  bool is_hollow = setting_skip() == SKIP_ALL;
  if (is_hollow) {
    bytes_free(text);
    bytes_print(text, "struct Nothing {};\n");
  }
  for (Span name = {"", 0}, bounds; next_kernel(&preprocessed, &name, &bounds);) {
    if (is_hollow) {
      bytes_print(text, "static void %.*s(Nothing) {}\n", name.length, name.start);
      bounds = (Span){"()", 2};
    }
    bytes_print(text, "EMULATOR_EXPORT(%.*s, %.*s)\n", name.length, name.start, bounds.length,
                bounds.start);
  }
}

static const Bytes *compile_once(Compilation *compilation, const char *folder, Bytes *text,
                                 Bytes *log) {
  pthread_mutex_lock(&compilation->lock);
  if (!compilation->has_succeeded) {
    export_kernels(compilation->preprocessed.data, text);
    bytes_free(&compilation->object);
    compilation->has_succeeded =
        run_compiler(COMPILE, folder, text, &compilation->object, log) &&
        check_shared_memory(compilation->preprocessed.data, &compilation->object, log);
  }
  const Bytes *object = compilation->has_succeeded ? &compilation->object : NULL;
  pthread_mutex_unlock(&compilation->lock);
  return object;
}

const Bytes *compile_object(const Sources *sources, const char *macros, Bytes *log) {
  const char *temporary = getenv("TMPDIR");
  Bytes folder = {0};
  bytes_print(&folder, "%s/snug-emulator-XXXXXX", temporary && *temporary ? temporary : "/tmp");
  if (!mkdtemp(folder.data)) {
    give_up("cannot make %s: %s", folder.data, strerror(errno));
  }
  for (int i = 0; i < sources->count; i++) {
    write_file(folder.data, sources->files[i].name.data, &sources->files[i].text);
  }
  Bytes text = {0};
  bytes_print(&text, "%s#include \"%s\"\n", macros, sources->files[0].name.data);
  Bytes preprocessed = {0};
  const Bytes *object = NULL;
  if (run_compiler(PREPROCESS, folder.data, &text, &preprocessed, log)) {
    object = compile_once(find_compilation(&preprocessed), folder.data, &text, log);
  }
  nftw(folder.data, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  bytes_free(&preprocessed);
  bytes_free(&text);
  bytes_free(&folder);
  return object;
}

uint32_t compile_digest(void) {
  Bytes all = {0};
  read_file(EMULATOR_DEVICE_FOLDER, "builtins.cuh", &all);
  read_file(EMULATOR_DEVICE_FOLDER, "math.cuh", &all);
  read_file(EMULATOR_DEVICE_FOLDER, "ptx.cuh", &all);
  read_file(EMULATOR_DEVICE_FOLDER, "interface.h", &all);
  for (const char *const *word = COMPILE; *word; word++) {
    bytes_print(&all, "%s\n", *word);
  }
  bytes_print(&all, "%s\n%s", setting_text("REPLACE", ""), setting_text("WITH", ""));
  uint32_t digest = setting_skip() == SKIP_ALL;
  for (size_t i = 0; i < all.size; i++) {
    digest = digest * 16777619 + (unsigned char)all.data[i];
  }
  bytes_free(&all);
  return digest;
}
