// What the folder of an exported decoder says of it.
#ifndef COMPILER_EXPORTED_H
#define COMPILER_EXPORTED_H

#include "compiler/session.h"

// Where its settings and its tokenizer lie: beside it or, as on the Hub, in the folder above one
// that is named "onnx".
const char *exported_folder(Context *context, const char *model);

// Fills in whether the model is to generate text, and its own context.
void exported_describe(Session *session, OnnxOptions *translation);

#endif
