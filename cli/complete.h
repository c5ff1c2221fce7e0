// `snug --complete WORDS...`, which the shells' scripts in share/completions call.
#ifndef CLI_COMPLETE_H
#define CLI_COMPLETE_H

#include "codegen/toolchain/files.h"

// Prints what the last word may become, one to a line, each with a tab and its meaning if it has
// one. Printing nothing leaves the shell to offer files.
void complete_words(Context *context, Strings words);

#endif
