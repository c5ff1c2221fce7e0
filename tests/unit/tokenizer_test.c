// What the tokenizer promises of its memory, its sink and its bytes. Its agreement with the
// `tokenizers` package is tested in tests/architectures/.
#include "runner/tokenizer/tables.h"

#include "compiler/tokenizer/build.h"
#include "runner/tokenizer/text.h"
#include "tests/unit/assertions.h"

#include <stdlib.h>

enum { A, B, SPACE, AA, FIRST_OF_E, SECOND_OF_E, END, GUARD_BYTES = 64, FILLING = 0xA5 };

// Ġ spells a space, and Ã and © the bytes of é.
static const char description[] =
    "{\"added_tokens\": [{\"id\": 6, \"content\": \"<b>\", \"special\": true}],"
    " \"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
    " \"decoder\": {\"type\": \"ByteLevel\"},"
    " \"model\": {\"merges\": [\"a a\"],"
    "   \"vocab\": {\"a\": 0, \"b\": 1, \"Ġ\": 2, \"aa\": 3, \"Ã\": 4, \"©\": 5}}}";

typedef struct Fixture {
  SnugTables *tables;
  unsigned char *workspace;
  SnugTokenizer *tokenizer;
} Fixture;

// The tables are moved from where they were made, and the workspace is dirty.
static int open_tokenizer(void **state) {
  Context context = {0};
  Cleanups cleanups = {.context = &context};
  const char *path = path_join(&context, temporary_folder(&cleanups, "/tmp"), "tokenizer.json");
  file_write(&context, path, description, strlen(description));
  const TokenizerTables *made = tokenizer_of_path(&cleanups, path);
  static Fixture fixture;
  fixture.tables = memcpy(malloc(made->size), made->bytes, made->size);
  cleanups_run(&cleanups, 0);
  context_destroy(&context);
  size_t bytes = snug_tokenizer_workspace_bytes(fixture.tables) + GUARD_BYTES;
  fixture.workspace = memset(malloc(bytes), FILLING, bytes);
  fixture.tokenizer = snug_tokenizer_open(fixture.tables, fixture.workspace);
  *state = &fixture;
  return fixture.tokenizer == NULL;
}

static int close_tokenizer(void **state) {
  Fixture *fixture = *state;
  snug_tokenizer_close(fixture->tokenizer);
  free(fixture->workspace);
  free(fixture->tables);
  return 0;
}

typedef struct Tally {
  size_t counts[END + 1];
  int calls;
  int most_calls;
} Tally;

static bool count_ids(void *data, const int32_t *ids, size_t count, int32_t type) {
  Tally *tally = data;
  assert_int_equal(type, 0);
  for (size_t i = 0; i < count; i++) {
    tally->counts[ids[i]]++;
  }
  return ++tally->calls != tally->most_calls;
}

static void a_long_word_stays_in_the_workspace_and_can_be_stopped(void **state) {
  Fixture *fixture = *state;
  size_t length = (1 << 20) + 1;
  char *text = memset(malloc(length), 'a', length);
  SnugEncoding encoding = {.text = {text, length}};
  Tally stopped = {.most_calls = 2};
  assert_true(snug_tokenizer_encode(fixture->tokenizer, &encoding, count_ids, &stopped));
  assert_int_equal(stopped.calls, 2);

  Tally whole = {0};
  assert_true(snug_tokenizer_encode(fixture->tokenizer, &encoding, count_ids, &whole));
  assert_int_equal(whole.counts[AA], length / 2);
  assert_int_equal(whole.counts[A], 1);
  for (size_t i = 0; i < GUARD_BYTES; i++) {
    assert_int_equal(fixture->workspace[fixture->tables->workspace_bytes + i], FILLING);
  }
  free(text);
}

static void truncation_is_reported_only_if_something_is_lost(void **state) {
  Fixture *fixture = *state;
  int32_t ids[3];
  SnugTokens tokens = {ids, .capacity = COUNT_OF(ids)};
  SnugEncoding encoding = {.text = SNUG_LITERAL("aa<b>b")};
  assert_true(snug_tokenizer_encode_into(fixture->tokenizer, &encoding, &tokens));
  assert_false(tokens.is_truncated);
  encoding.text = SNUG_LITERAL("aa<b>b a");
  assert_true(snug_tokenizer_encode_into(fixture->tokenizer, &encoding, &tokens));
  assert_true(tokens.is_truncated);
  assert_int_equal(tokens.count, 3);
  assert_memory_equal(ids, ((int32_t[]){AA, END, B}), sizeof ids);
}

static void invalid_text_gives_no_id(void **state) {
  Fixture *fixture = *state;
  const char *texts[] = {"a\x80", "a\xC0\x80", "a\xE2\x82", "a\xED\xA0\x80", "a\xF4\x90\x80\x80"};
  for (int i = 0; i < COUNT_OF(texts); i++) {
    Tally tally = {0};
    SnugEncoding encoding = {.text = {texts[i], strlen(texts[i])}};
    assert_false(snug_tokenizer_encode(fixture->tokenizer, &encoding, count_ids, &tally));
    assert_non_null(strstr(snug_tokenizer_error(fixture->tokenizer), "at offset 1"));
    assert_int_equal(tally.calls, 0);
  }
}

static void assert_piece(SnugString piece, const char *expected) {
  assert_int_equal(piece.length, strlen(expected));
  assert_memory_equal(piece.bytes, expected, piece.length);
}

static void a_character_is_given_once_it_is_whole(void **state) {
  SnugTokenizer *tokenizer = ((Fixture *)*state)->tokenizer;
  snug_tokenizer_decode_begin(tokenizer, (SnugDecoding){.skips_special = true});
  assert_piece(snug_tokenizer_decode(tokenizer, FIRST_OF_E), "");
  assert_piece(snug_tokenizer_decode(tokenizer, END), "");
  assert_piece(snug_tokenizer_decode(tokenizer, -1), "");
  assert_piece(snug_tokenizer_decode(tokenizer, SECOND_OF_E), "é");
  assert_piece(snug_tokenizer_decode(tokenizer, SECOND_OF_E), "\uFFFD");
  assert_piece(snug_tokenizer_decode(tokenizer, FIRST_OF_E), "");
  assert_piece(snug_tokenizer_decode(tokenizer, SPACE), "\uFFFD ");
  assert_piece(snug_tokenizer_decode(tokenizer, FIRST_OF_E), "");
  assert_piece(snug_tokenizer_decode_end(tokenizer), "\uFFFD");
}

static void tables_of_another_version_are_refused(void **state) {
  SnugTables other = *((Fixture *)*state)->tables;
  other.version++;
  assert_null(snug_tokenizer_open(&other, NULL));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_long_word_stays_in_the_workspace_and_can_be_stopped),
      cmocka_unit_test(truncation_is_reported_only_if_something_is_lost),
      cmocka_unit_test(invalid_text_gives_no_id),
      cmocka_unit_test(a_character_is_given_once_it_is_whole),
      cmocka_unit_test(tables_of_another_version_are_refused),
  };
  return cmocka_run_group_tests(tests, open_tokenizer, close_tokenizer);
}
