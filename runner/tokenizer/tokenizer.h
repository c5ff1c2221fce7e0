// Turns text into token ids and back, by the tables that the compiler made of a tokenizer's file.
//
// The tables are used where they lie, and are never written. All else is in a workspace that the
// caller gives, and whose size does not depend on the text. A tokenizer serves one thread; many
// may share the tables. It needs PCRE2 and utf8proc.
#ifndef SNUG_RUNNER_TOKENIZER_TOKENIZER_H
#define SNUG_RUNNER_TOKENIZER_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { SNUG_TOKENIZER_ALIGNMENT = 16 }; // Of the tables, and of a workspace.
enum { SNUG_NO_TOKEN = -1 };

typedef struct SnugTokenizer SnugTokenizer;

// UTF-8 that may hold zero bytes, and need not end with one.
typedef struct SnugString {
  const char *bytes;
  size_t length;
} SnugString;

size_t snug_tokenizer_workspace_bytes(const void *tables);

// The workspace need not be cleared. Null if the tables are of another version, or if a pattern of
// theirs does not compile.
SnugTokenizer *snug_tokenizer_open(const void *tables, void *workspace);

// Gives back the machine code of the patterns, which is all that lies outside the workspace.
void snug_tokenizer_close(SnugTokenizer *tokenizer);

// Why the last call failed, on one line without a full stop.
const char *snug_tokenizer_error(const SnugTokenizer *tokenizer);

// One more than the greatest id.
int32_t snug_tokenizer_size(const SnugTokenizer *tokenizer);

// The id of a token as the vocabulary spells it, such as "<|im_end|>"; or SNUG_NO_TOKEN.
int32_t snug_tokenizer_find(const SnugTokenizer *tokenizer, SnugString spelling);

// Its bytes are null if no token has the id.
SnugString snug_tokenizer_spelling(const SnugTokenizer *tokenizer, int64_t id);

bool snug_tokenizer_is_special(const SnugTokenizer *tokenizer, int64_t id);

typedef struct SnugByteRange {
  size_t start;
  size_t end; // One past the last byte.
} SnugByteRange;

typedef struct SnugEncoding {
  SnugString text;
  SnugString pair;    // A second text, as a reranker takes; none if its bytes are null.
  bool uses_template; // Puts the tokenizer's own tokens around the text, such as [CLS] and [SEP].
  bool is_plain;      // What looks like a special token is encoded as ordinary text.
  // The same for parts of `text` only, in ascending order: no byte of them becomes part of a
  // special token. Unless one would have, the ids are those of the text without these ranges.
  const SnugByteRange *plain_ranges;
  size_t plain_range_count;
} SnugEncoding;

// Takes the next ids, which all have the type id `type`. Returns false to stop the encoding.
typedef bool SnugTokenSink(void *data, const int32_t *ids, size_t count, int32_t type);

// Fails, before any id is given, on text that is not UTF-8. To be stopped is no failure.
bool snug_tokenizer_encode(SnugTokenizer *tokenizer, const SnugEncoding *encoding,
                           SnugTokenSink *sink, void *data);

typedef struct SnugTokens {
  int32_t *ids;
  int32_t *types; // May be null.
  size_t capacity;
  size_t count;      // Set by the call,
  bool is_truncated; // as is this.
} SnugTokens;

// What does not fit is cut from the end of the text, or of the longer of a pair, and the template's
// tokens stay. The rest of a single text is not encoded at all.
bool snug_tokenizer_encode_into(SnugTokenizer *tokenizer, const SnugEncoding *encoding,
                                SnugTokens *tokens);

typedef struct SnugDecoding {
  bool skips_special;
  bool is_continuation; // The ids follow other text, so a space that they begin with stays.
} SnugDecoding;

// Decodes one id after another. Each result is whole, valid UTF-8, may be empty, and lasts until
// the next of these calls; bytes that form no character become U+FFFD. An id of no token gives
// nothing. The end gives what was held back. Encoding in between does no harm.
void snug_tokenizer_decode_begin(SnugTokenizer *tokenizer, SnugDecoding decoding);
SnugString snug_tokenizer_decode(SnugTokenizer *tokenizer, int64_t id);
SnugString snug_tokenizer_decode_end(SnugTokenizer *tokenizer);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
