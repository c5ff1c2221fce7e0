// A C compiler, and the tools that come with it.
#ifndef CODEGEN_TOOLCHAIN_COMPILER_H
#define CODEGEN_TOOLCHAIN_COMPILER_H

#include "codegen/toolchain/process.h"
#include "ir/target.h"

typedef struct CCompiler {
  Cache *cache;
  Strings program; // Such as "ccache", "gcc".
  Strings flags;   // The user's. They follow ours, and so override them.
  bool is_named;   // By the user, who then wants it to compile all of the runtime too.
  bool is_gcc;
  const char *machine; // What it compiles for, such as "x86_64-linux-gnu".
  Digest identity;     // See identity.h.
} CCompiler;

// `command` is a program, perhaps with flags. Null means $CC, or else "cc".
CCompiler *compiler_find(Cache *cache, const char *command);

// A compiler whose libraries this process can load: the same without the user's flags, or "cc" in
// place of a cross compiler.
const CCompiler *compiler_for_host(const CCompiler *compiler);

bool compiler_is_for_host(const CCompiler *compiler);

// Fails unless the compiler makes code for the target's architecture.
void compiler_check_target(const CCompiler *compiler, const Target *target);

// A job for the compiler, with our flags in a string. More arguments can be pushed to its words.
Job compiler_job(const CCompiler *compiler, const char *flags);

// The same for a tool of its architecture, such as "ar".
Job compiler_tool_job(const CCompiler *compiler, const char *tool, const char *flags);

// A failure is reported with the job's output and, where that helps, with what to install.
void compiler_run(const CCompiler *compiler, Job *jobs, int count);

#endif
