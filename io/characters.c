// Decodes UTF-8 text character by character, and explains invalid bytes.
#include "io/characters.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "io/json.h"

static bool refuse(const SnugCharacters *characters, int byte, SnugIoError *error) {
  bool is_first_line = characters->line == 1;
  const char *advice = "convert the file from its encoding, as with `iconv -f latin1 -t utf-8`";
  if (is_first_line && characters->column == 1 && byte >= 0xFE) {
    advice = "the file is UTF-16 or UTF-32, which `iconv -t utf-8` converts";
  } else if (is_first_line && characters->column == 2 && byte == 0x8B) {
    advice = "the file is compressed; unpack it with `gzip -d`";
  } else if (byte == 0 && is_first_line) {
    advice = "the file is binary or UTF-16 (a tensor file needs `snug dataset --decode`)";
  } else if (byte == 0) {
    advice = "the file is binary, or has stray zeros, which `tr -d '\\0'` removes";
  }
  return snug_io_fail(error, "%s:%" PRId64 ":%" PRId64 ": the byte 0x%02X is not UTF-8 text; %s",
                      characters->path, characters->line, characters->column, (unsigned)byte,
                      advice);
}

// Sets the current character to what the CR or LF that was just read stands for.
static bool read_line_end(SnugCharacters *characters, int lead, SnugIoError *error) {
  int next = lead == '\r' ? getc_unlocked(characters->file) : lead;
  if (next != '\n' && next != EOF) {
    ungetc(next, characters->file);
  }
  characters->current[0] = '\n';
  if (!characters->keeps_line_numbers) {
    return true;
  }
  if (next != '\n') {
    characters->has_ended_with_return = !characters->has_ended_with_feed;
    characters->current[0] = characters->has_ended_with_return || next == EOF ? '\n' : '\r';
    return true;
  }
  characters->has_ended_with_feed = true;
  return !characters->has_ended_with_return ||
         snug_io_fail(
             error,
             "%s:1: this line ends with a lone CR, but line %" PRId64 " with LF, so it is "
             "unclear what the lines are; if the CR is a stray one, remove it with `tr -d '\\r'`",
             characters->path, characters->line);
}

static bool read_character(SnugCharacters *characters, SnugIoError *error) {
  char *bytes = characters->current;
  memset(bytes, 0, sizeof characters->current);
  int lead = getc_unlocked(characters->file);
  if (lead >= ' ' && lead < 0x80) {
    bytes[0] = (char)lead;
    return true;
  }
  if (lead == EOF) {
    return !ferror(characters->file) ||
           snug_io_fail(error, "cannot read '%s': %s", characters->path, strerror(errno));
  }
  if (lead == '\r' || lead == '\n') {
    return read_line_end(characters, lead, error);
  }
  bytes[0] = (char)lead;
  int length = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
  for (int i = 1; i < length; i++) {
    bytes[i] = (char)getc_unlocked(characters->file);
  }
  return (lead != 0 && snug_is_utf8(bytes)) || refuse(characters, lead, error);
}

bool snug_characters_next(SnugCharacters *characters, SnugIoError *error) {
  if (characters->current[0] == '\n') {
    characters->line++;
    characters->column = 0;
  }
  characters->column++;
  bool ok = read_character(characters, error);
  // Concatenated files can have a byte-order mark at the start of any line.
  while (ok && characters->column == 1 && strcmp(characters->current, "\xEF\xBB\xBF") == 0) {
    ok = read_character(characters, error);
  }
  return ok;
}
