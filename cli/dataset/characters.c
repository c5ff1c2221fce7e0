// Decodes UTF-8 text character by character, and explains invalid bytes.
#include "cli/dataset/characters.h"

#include <inttypes.h>
#include <string.h>

#include "cli/dataset/streams.h"
#include "codegen/toolchain/files.h"
#include "io/json.h"

Characters characters_open(Cleanups *cleanups, const char *path) {
  bool is_piped = strcmp(path, "-") == 0;
  return (Characters){.context = cleanups->context,
                      .path = is_piped ? "standard input" : path,
                      .file = is_piped ? stdin : stream_open(cleanups, path, "rb"),
                      .line = 1};
}

static _Noreturn void refuse(const Characters *characters, int byte) {
  bool is_first_line = characters->line == 1;
  const char *advice = "convert the file from its encoding, as with `iconv -f latin1 -t utf-8`";
  if (is_first_line && characters->column == 1 && byte >= 0xFE) {
    advice = "the file is UTF-16 or UTF-32, which `iconv -t utf-8` converts";
  } else if (is_first_line && characters->column == 2 && byte == 0x8B) {
    advice = "the file is compressed; unpack it with `gzip -d`";
  } else if (byte == 0) {
    advice = "the file is binary or UTF-16 (a tensor file needs --decode)";
  }
  fail_with(characters->context, STATUS_BAD_INPUT,
            "%s:%" PRId64 ":%" PRId64 ": the byte 0x%02X is not UTF-8 text; %s", characters->path,
            characters->line, characters->column, (unsigned)byte, advice);
}

static int next_byte(const Characters *characters) {
  int byte = getc_unlocked(characters->file);
  if (byte == EOF && ferror(characters->file)) {
    fail_on_file(characters->context, "read", characters->path);
  }
  return byte;
}

// What the CR or LF that was just read stands for.
static char read_line_end(Characters *characters, int lead) {
  int next = lead == '\r' ? next_byte(characters) : lead;
  if (next != '\n' && next != EOF) {
    ungetc(next, characters->file);
  }
  if (!characters->keeps_line_numbers) {
    return '\n';
  }
  if (next != '\n') {
    characters->has_ended_with_return = !characters->has_ended_with_feed;
    return characters->has_ended_with_return || next == EOF ? '\n' : '\r';
  }
  if (characters->has_ended_with_return) {
    fail_with(characters->context, STATUS_BAD_INPUT,
              "%s:1: this line ends with a lone CR, but line %" PRId64 " with LF, so it is "
              "unclear what the lines are; if the CR is a stray one, remove it with `tr -d '\\r'`",
              characters->path, characters->line);
  }
  characters->has_ended_with_feed = true;
  return '\n';
}

static bool read_character(Characters *characters) {
  char *bytes = characters->current;
  memset(bytes, 0, sizeof characters->current);
  int lead = next_byte(characters);
  if (lead == EOF) {
    return false;
  }
  bytes[0] = (char)(lead == '\r' || lead == '\n' ? read_line_end(characters, lead) : lead);
  int length = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
  for (int i = 1; i < length; i++) {
    bytes[i] = (char)next_byte(characters);
  }
  if (lead == 0 || !snug_is_utf8(bytes)) {
    refuse(characters, lead);
  }
  return true;
}

bool characters_next(Characters *characters) {
  if (characters->current[0] == '\n') {
    characters->line++;
    characters->column = 0;
  }
  characters->column++;
  bool has_next = read_character(characters);
  // Concatenated files can have a byte-order mark at the start of any line.
  while (characters->column == 1 && strcmp(characters->current, "\xEF\xBB\xBF") == 0) {
    has_next = read_character(characters);
  }
  return has_next;
}
