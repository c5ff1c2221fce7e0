// Identifies the C compiler, runs it, and explains its failures.
#include "codegen/toolchain/compiler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "codegen/toolchain/identity.h"
#include "support/text.h"

typedef struct SystemPackage {
  const char *symptoms[3]; // How a compiler or a linker names it when it is missing.
  const char *library;
  const char *package;
  bool is_for_runner;
} SystemPackage;

// The last row is the C library, of which a cross compiler has its own copy.
static const SystemPackage requirements[] = {
    {{"jansson.h", "libjansson.a"}, "Jansson", "libjansson-dev", true},
    {{"zlib.h", "libz.a"}, "zlib", "zlib1g-dev", true},
    {{"pcre2.h", "libpcre2-8.a"}, "PCRE2", "libpcre2-dev", false},
    {{"utf8proc.h", "libutf8proc.a"}, "utf8proc", "libutf8proc-dev", false},
    {{"cblas.h", "openblas"}, "OpenBLAS", "libopenblas-dev", false},
    {{"libnccl.so"}, "NCCL, whose folder $LIBRARY_PATH can name", "libnccl2", false},
    {{"stdint.h", "stdio.h", "crti.o"}, "the C library's development files", "libc6-dev", false},
};

static bool is_missing(const SystemPackage *requirement, const char *output) {
  if (!strstr(output, "No such file") && !strstr(output, "not found") &&
      !strstr(output, "cannot find") && !strstr(output, "unable to find")) {
    return false;
  }
  for (int i = 0; i < COUNT_OF(requirement->symptoms) && requirement->symptoms[i]; i++) {
    if (strstr(output, requirement->symptoms[i])) {
      return true;
    }
  }
  return false;
}

// Debian's name for the architecture that a machine's or a compiler's name starts with, unless that
// is the host's.
static const char *foreign_architecture(const char *name) {
  struct utsname host;
  if (!name || (uname(&host) == 0 && string_starts_with(name, host.machine))) {
    return NULL;
  }
  if (string_starts_with(name, "aarch64")) {
    return "arm64";
  }
  return string_starts_with(name, "x86_64") ? "amd64" : NULL;
}

static const char *install_command(Context *context, const SystemPackage *requirement,
                                   const char *foreign) {
  if (!foreign) {
    return string_format(context, "sudo apt install %s", requirement->package);
  }
  if (requirement == &requirements[COUNT_OF(requirements) - 1]) {
    return string_format(context, "sudo apt install %s-%s-cross", requirement->package, foreign);
  }
  return string_format(
      context, "sudo dpkg --add-architecture %s && sudo apt update && sudo apt install %s:%s",
      foreign, requirement->package, foreign);
}

static const char *advice_for(const CCompiler *compiler, const char *output) {
  Context *context = compiler->cache->context;
  const char *foreign = foreign_architecture(compiler->machine);
  Text advice = text_new(context);
  bool library_would_do = false;
  for (int i = 0; i < COUNT_OF(requirements); i++) {
    if (is_missing(&requirements[i], output)) {
      text_format(&advice, "\nThis needs %s%s%s. On Debian or Ubuntu: %s", requirements[i].library,
                  foreign ? " for " : "", foreign ? foreign : "",
                  install_command(context, &requirements[i], foreign));
      library_would_do = requirements[i].is_for_runner;
    }
  }
  if (library_would_do) {
    text_append(&advice, "\nA library (--emit lib) needs neither Jansson nor zlib.");
  }
  return text_string(&advice);
}

static const char *compiler_packages(Context *context, const char *program) {
  const char *foreign = foreign_architecture(path_name(program));
  if (!foreign) {
    return "gcc libc6-dev";
  }
  return string_format(context, "gcc-%s-linux-gnu libc6-dev-%s-cross",
                       strcmp(foreign, "arm64") == 0 ? "aarch64" : "x86-64", foreign);
}

void compiler_run(const CCompiler *compiler, Job *jobs, int count) {
  Context *context = compiler->cache->context;
  const Job *failed = jobs_run(compiler->cache, jobs, count);
  if (!failed) {
    return;
  }
  const char *program = failed->words.items[0];
  if (failed->start_error && strcmp(program, compiler->program.items[0]) == 0) {
    fail_with(context, STATUS_BAD_INPUT,
              "cannot run the C compiler '%s': %s\nInstall GCC or Clang (on Debian or Ubuntu: sudo "
              "apt install %s), or name one with --cc.",
              program, strerror(failed->start_error), compiler_packages(context, program));
  }
  if (failed->start_error) {
    fail_with(context, STATUS_BAD_INPUT,
              "cannot run '%s': %s\nOn Debian or Ubuntu: sudo apt install binutils", program,
              strerror(failed->start_error));
  }
  int length = (int)strlen(failed->output) - string_ends_with(failed->output, "\n");
  fail_with(context, STATUS_BAD_INPUT, "%s '%s' failed%s%.*s%s",
            strcmp(program, compiler->program.items[0]) == 0 ? "the C compiler" : "the tool",
            program, length ? ":\n" : "", length, failed->output,
            advice_for(compiler, failed->output));
}

Job compiler_job(const CCompiler *compiler, const char *flags) {
  Context *context = compiler->cache->context;
  Job job = {0};
  words_append(context, &job.words, compiler->program);
  words_split(context, &job.words, flags);
  words_append(context, &job.words, compiler->flags);
  return job;
}

static const char *first_line(Context *context, const char *text) {
  return string_format(context, "%.*s", (int)strcspn(text, "\n"), text);
}

Job compiler_tool_job(const CCompiler *compiler, const char *tool, const char *flags) {
  Context *context = compiler->cache->context;
  Job question = compiler_job(compiler, string_format(context, "-w -print-prog-name=%s", tool));
  compiler_run(compiler, &question, 1);
  Job job = {0};
  PUSH(context, job.words, first_line(context, question.output));
  words_split(context, &job.words, flags);
  return job;
}

static CCompiler *identify(Cache *cache, Strings program, Strings flags) {
  CCompiler *compiler = NEW(cache->context, CCompiler);
  *compiler = (CCompiler){.cache = cache, .program = program, .flags = flags};
  Job questions[] = {compiler_job(compiler, "-dumpmachine"), compiler_job(compiler, "--version")};
  compiler_run(compiler, questions, COUNT_OF(questions));
  compiler->machine = first_line(cache->context, questions[0].output);
  compiler->is_gcc = strstr(questions[1].output, "Free Software Foundation") != NULL;
  compiler->identity = identity_of_compiler(compiler, questions[1].output);
  return compiler;
}

CCompiler *compiler_find(Cache *cache, const char *command) {
  Context *context = cache->context;
  const char *preferred = getenv("CC");
  bool is_named = command || (preferred && *preferred);
  if (!command) {
    command = is_named ? preferred : "cc";
  }
  Strings words = {0};
  if (strchr(command, '/') && access(command, F_OK) == 0) {
    PUSH(context, words, command); // A whole path needs no quotes around its spaces.
  } else {
    words_split(context, &words, command);
  }
  Strings program = {0};
  Strings flags = {0};
  FOR_EACH (word, words) {
    Strings *part = flags.count > 0 || word[0] == '-' ? &flags : &program;
    PUSH(context, *part, word);
  }
  if (program.count == 0) {
    fail_with(context, STATUS_BAD_USAGE, "'%s' names no C compiler; try --cc gcc", command);
  }
  CCompiler *compiler = identify(cache, program, flags);
  compiler->is_named = is_named;
  return compiler;
}

bool compiler_is_for_host(const CCompiler *compiler) {
  struct utsname host;
  return uname(&host) == 0 && string_starts_with(compiler->machine, host.machine);
}

const CCompiler *compiler_for_host(const CCompiler *compiler) {
  Cache *cache = compiler->cache;
  if (compiler->flags.count > 0) {
    compiler = identify(cache, compiler->program, (Strings){0});
  }
  return compiler_is_for_host(compiler) ? compiler : compiler_find(cache, "cc");
}

void compiler_check_target(const CCompiler *compiler, const Target *target) {
  const char *architecture = string_starts_with(target->cpu, "x86-64") ? "x86_64" : "aarch64";
  if (strcmp(target->cpu, "generic") != 0 && !string_starts_with(compiler->machine, architecture)) {
    fail_with(compiler->cache->context, STATUS_BAD_INPUT,
              "the C compiler '%s' makes code for '%s', not for %s\nChoose another --cpu, or a "
              "cross compiler such as --cc %s-linux-gnu-gcc.",
              compiler->program.items[0], compiler->machine, target->cpu, architecture);
  }
}
