// Lays a tokenizer out in its workspace, and looks up tokens.
#include "runner/tokenizer/pipeline.h"

// PCRE2 compiles and matches in the workspace too. Its needs vary with its version, so this is
// generous; what is not used is never touched.
enum { REGEX_BASE_BYTES = 256 << 10, REGEX_GROWTH = 64 };

size_t snug_tokenizer_needed_bytes(const SnugTables *tables, size_t regex_bytes) {
  size_t bytes = sizeof(SnugTokenizer) +
                 tables->steps.count * (size_t)(SNUG_BEHIND_BYTES + SNUG_WINDOW_BYTES) +
                 2 * (size_t)(tables->piece_bytes + SNUG_TOKENIZER_ALIGNMENT) +
                 (regex_bytes > 0 ? REGEX_BASE_BYTES + REGEX_GROWTH * regex_bytes : 0);
  return (bytes / 4096 + 1) * 4096;
}

size_t snug_tokenizer_workspace_bytes(const void *tables) {
  return ((const SnugTables *)tables)->workspace_bytes;
}

// Null when the workspace is used up.
static void *allocate(SnugTokenizer *tokenizer, size_t bytes) {
  char *start = tokenizer->spare + -(uintptr_t)tokenizer->spare % SNUG_TOKENIZER_ALIGNMENT;
  if (bytes > (size_t)(tokenizer->end - start)) {
    return NULL;
  }
  tokenizer->spare = start + bytes;
  return start;
}

static void *allocate_for_pcre2(size_t bytes, void *tokenizer) {
  return allocate(tokenizer, bytes);
}

static void free_nothing(void *memory, void *tokenizer) {
  (void)memory;
  (void)tokenizer;
}

static SnugStageFunction *function_of(SnugStepKind kind) {
  switch (kind) {
  case SNUG_STEP_RAW_TOKENS:
  case SNUG_STEP_NORMALIZED_TOKENS:
    return snug_run_added_tokens;
  case SNUG_STEP_UNICODE_FORM:
    return snug_run_unicode_form;
  case SNUG_STEP_CLEAN_BERT:
  case SNUG_STEP_CLEAN_NMT:
  case SNUG_STEP_SPACE_IDEOGRAPHS:
  case SNUG_STEP_DROP_NONSPACING_MARKS:
  case SNUG_STEP_DROP_MARKS:
  case SNUG_STEP_LOWERCASE:
    return snug_run_character_map;
  case SNUG_STEP_CHARSMAP:
    return snug_run_charsmap;
  case SNUG_STEP_STRIP:
    return snug_run_strip;
  case SNUG_STEP_PREFIX:
    return snug_run_prefix;
  case SNUG_STEP_REPLACE:
    return snug_run_replace;
  case SNUG_STEP_SPELL_BYTES:
    return snug_run_spell_bytes;
  case SNUG_STEP_SPLIT:
    return snug_run_split;
  case SNUG_STEP_SPLIT_UNMERGED:
    return snug_run_split_unmerged;
  case SNUG_STEP_BPE:
  case SNUG_STEP_WORDPIECE:
  case SNUG_STEP_UNIGRAM:
    return snug_run_model;
  case SNUG_STEP_BYTE_VALUES:
    break;
  }
  return snug_run_byte_values;
}

// Where the system forbids new machine code, PCRE2 interprets the pattern.
static bool compile_regex(SnugStage *stage) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  pcre2_general_context *memory =
      pcre2_general_context_create(allocate_for_pcre2, free_nothing, tokenizer);
  pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
  if (context == NULL) {
    return false;
  }
  int problem = 0;
  size_t offset = 0;
  stage->regex = pcre2_compile((PCRE2_SPTR)stage->pattern.bytes, stage->pattern.length,
                               SNUG_REGEX_OPTIONS, &problem, &offset, context);
  stage->is_regex_native = pcre2_jit_compile(stage->regex, PCRE2_JIT_COMPLETE) == 0;
  tokenizer->match = tokenizer->match ? tokenizer->match : pcre2_match_data_create(1, memory);
  return stage->regex != NULL && tokenizer->match != NULL;
}

static void note_first_bytes(SnugWalk root, bool *starts_token) {
  for (uint32_t child = root.nodes[0].first_child; child < root.nodes[1].first_child; child++) {
    starts_token[root.labels[child]] = true;
  }
}

static SnugTokenizer *open_tables(const SnugTables *tables, void *workspace) {
  SnugTokenizer *tokenizer = memset(workspace, 0, offsetof(SnugTokenizer, word));
  tokenizer->tables = tables;
  tokenizer->flags = SNUG_ITEMS(uint8_t, tables, tables->flags);
  tokenizer->vocabulary = snug_walk(tables, tables->vocabulary);
  tokenizer->spare = (char *)(tokenizer + 1);
  tokenizer->end = (char *)workspace + tables->workspace_bytes;
  note_first_bytes(snug_walk(tables, tables->added), tokenizer->starts_added_token[0]);
  note_first_bytes(snug_walk(tables, tables->normalized), tokenizer->starts_added_token[1]);
  for (int i = 0; i < 2; i++) {
    tokenizer->decoder.pieces[i] = allocate(tokenizer, tables->piece_bytes);
  }
  for (uint32_t i = 0; i < tables->steps.count; i++) {
    const SnugStep *step = SNUG_ITEMS(SnugStep, tables, tables->steps) + i;
    char *window = allocate(tokenizer, SNUG_BEHIND_BYTES + SNUG_WINDOW_BYTES);
    tokenizer->stages[i] = (SnugStage){tokenizer,
                                       step,
                                       function_of(step->kind),
                                       snug_tables_string(tables, step->pattern),
                                       snug_tables_string(tables, step->text),
                                       .window = window + SNUG_BEHIND_BYTES};
  }
  for (uint32_t i = 0; i < tables->steps.count; i++) {
    if (tokenizer->stages[i].step->is_regex && !compile_regex(&tokenizer->stages[i])) {
      snug_tokenizer_close(tokenizer);
      return NULL;
    }
  }
  return tokenizer;
}

SnugTokenizer *snug_tokenizer_open(const void *tables, void *workspace) {
  const SnugTables *start = tables;
  bool is_known = start->magic == SNUG_TABLES_MAGIC && start->version == SNUG_TABLES_VERSION;
  return is_known ? open_tables(start, workspace) : NULL;
}

void snug_tokenizer_close(SnugTokenizer *tokenizer) {
  for (int i = 0; tokenizer != NULL && i < SNUG_MOST_STEPS; i++) {
    pcre2_code_free(tokenizer->stages[i].regex);
    tokenizer->stages[i].regex = NULL;
  }
}

const char *snug_tokenizer_error(const SnugTokenizer *tokenizer) {
  return tokenizer->error;
}

int32_t snug_tokenizer_size(const SnugTokenizer *tokenizer) {
  return (int32_t)tokenizer->tables->flags.count;
}

int32_t snug_tokenizer_find(const SnugTokenizer *tokenizer, SnugString spelling) {
  int32_t id = snug_walk_find(snug_walk(tokenizer->tables, tokenizer->tables->added), spelling);
  return id >= 0 ? id : snug_walk_find(tokenizer->vocabulary, spelling);
}

static bool has_flag(const SnugTokenizer *tokenizer, int64_t id, int flag) {
  return id >= 0 && id < snug_tokenizer_size(tokenizer) && tokenizer->flags[id] & flag;
}

SnugString snug_tokenizer_spelling(const SnugTokenizer *tokenizer, int64_t id) {
  if (!has_flag(tokenizer, id, SNUG_TOKEN_EXISTS)) {
    return (SnugString){NULL, 0};
  }
  const SnugTables *tables = tokenizer->tables;
  const uint32_t *starts = SNUG_ITEMS(uint32_t, tables, tables->spelling_starts);
  return snug_slice(snug_tables_string(tables, tables->spellings), starts[id], starts[id + 1]);
}

bool snug_tokenizer_is_special(const SnugTokenizer *tokenizer, int64_t id) {
  return has_flag(tokenizer, id, SNUG_TOKEN_IS_SPECIAL);
}
