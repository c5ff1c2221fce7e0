// Collects tokens and ranks them. Ties go by their bytes, so ids depend on the counts alone.
#include "cli/dataset/vocabulary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_UNKNOWN "<unk>"

const char *const mark_names[MARK_COUNT] = {"begin", "end", "unknown"};

VocabularyToken *vocabulary_token(Vocabulary *vocabulary, const char *text) {
  VocabularyToken *token = map_get_string(&vocabulary->by_text, text);
  if (token || vocabulary->is_closed) {
    return token;
  }
  Context *context = vocabulary->context;
  token = NEW(context, VocabularyToken);
  *token = (VocabularyToken){COPY_ARRAY(context, char, text, strlen(text) + 1),
                             vocabulary->by_index.count, .id = -1};
  map_put_string(context, &vocabulary->by_text, text, token);
  PUSH(context, vocabulary->by_index, token);
  return token;
}

static int commonest_first(const void *left, const void *right) {
  const VocabularyToken *a = *(VocabularyToken *const *)left;
  const VocabularyToken *b = *(VocabularyToken *const *)right;
  if (a->count != b->count) {
    return a->count > b->count ? -1 : 1;
  }
  return strcmp(a->text, b->text);
}

static void give_id(Vocabulary *vocabulary, VocabularyToken *token) {
  if (token && token->id < 0) {
    token->id = vocabulary->by_id.count;
    PUSH(vocabulary->context, vocabulary->by_id, token);
  }
}

// A text may come with its rare words replaced already, as the Penn Treebank does.
static bool needs_unknown(const Vocabulary *vocabulary, int64_t most, int64_t least_count) {
  FOR_EACH (token, vocabulary->by_index) {
    if (token->id < 0 && token->count < least_count) {
      return true;
    }
  }
  const VocabularyToken *usual = map_get_string(&vocabulary->by_text, USUAL_UNKNOWN);
  return vocabulary->by_index.count > most || (usual && !usual->is_reserved);
}

void vocabulary_close(Vocabulary *vocabulary, int64_t most, int64_t least_count) {
  VocabularyToken **marks = vocabulary->marks;
  FOR_EACH (token, vocabulary->by_index) {
    give_id(vocabulary, token->is_reserved ? token : NULL);
  }
  give_id(vocabulary, marks[MARK_BEGIN]);
  give_id(vocabulary, marks[MARK_END]);
  if (!marks[MARK_UNKNOWN] && needs_unknown(vocabulary, most, least_count)) {
    marks[MARK_UNKNOWN] = vocabulary_token(vocabulary, USUAL_UNKNOWN);
  }
  if (marks[MARK_UNKNOWN] && marks[MARK_UNKNOWN]->is_reserved) {
    fail_with(vocabulary->context, STATUS_BAD_USAGE,
              "'" USUAL_UNKNOWN "' is reserved, so the tokens left out need another --unknown");
  }
  give_id(vocabulary, marks[MARK_UNKNOWN]);
  if (vocabulary->by_id.count > most) {
    fail_with(vocabulary->context, STATUS_BAD_USAGE,
              "--max-vocabulary %" PRId64 " has no room for the %d special tokens", most,
              vocabulary->by_id.count);
  }
  int count = vocabulary->by_index.count;
  VocabularyToken **ranked =
      COPY_ARRAY(vocabulary->context, VocabularyToken *, vocabulary->by_index.items, count);
  qsort((void *)ranked, (size_t)count, sizeof(VocabularyToken *), commonest_first);
  for (int i = 0; i < count; i++) {
    if (vocabulary->by_id.count < most && ranked[i]->count >= least_count) {
      give_id(vocabulary, ranked[i]);
    } else if (ranked[i]->id < 0 && marks[MARK_UNKNOWN]) {
      ranked[i]->id = marks[MARK_UNKNOWN]->id;
    }
  }
  vocabulary->is_closed = true;
}
