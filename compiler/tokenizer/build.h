// Makes the tables of runner/tokenizer/ from a tokenizer as it is downloaded: a tokenizer.json, the
// vocab.txt or vocab.json and merges.txt of an older folder, or the metadata of a GGUF file.
//
// Whatever the tables cannot express is refused by its name. The files' JSON is freed on return.
#ifndef COMPILER_TOKENIZER_BUILD_H
#define COMPILER_TOKENIZER_BUILD_H

#include "compiler/pretrained/pretrained.h"
#include "runner/tokenizer/tokenizer.h"

// One block without pointers. Wherever it is put, it is aligned to SNUG_TOKENIZER_ALIGNMENT.
typedef struct TokenizerTables {
  const void *bytes;
  size_t size;
} TokenizerTables;

// Null if the model has no tokenizer. The files that were read are added to the model's.
const TokenizerTables *tokenizer_of_model(Pretrained *model);

// Of a folder, a GGUF file, or a JSON file of any name. Fails if there is none.
const TokenizerTables *tokenizer_of_path(Cleanups *cleanups, const char *path);

// For a model without one: its text is so many ids in decimal, apart by spaces or as a JSON list.
const TokenizerTables *tokenizer_of_ids(Cleanups *cleanups, int64_t count);

// If an added token has this spelling, makes it a special one, in place.
void tokenizer_make_special(const TokenizerTables *tables, SnugString spelling);

// A tokenizer for the compiler's own use, until the cleanups run.
SnugTokenizer *tokenizer_open(Cleanups *cleanups, const TokenizerTables *tables);

#endif
