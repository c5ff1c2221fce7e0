// Makes the block that a program which takes text links (runner/text/record.h).
#ifndef COMPILER_TEXT_BLOCK_H
#define COMPILER_TEXT_BLOCK_H

#include "compiler/session.h"

// If the loaded model takes text, sets the session's `text`, and puts it and its commands' memory
// in the options of the pipeline. Only a tokenizer that the user has named must be usable.
void session_load_text(Session *session);

#endif
