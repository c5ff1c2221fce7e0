// Walks the chunks of a RIFF file up to its sound, and converts that.
#include "io/wav.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "io/stream.h"
#include "runtime/core/size.h"

enum { TAG_PCM = 1, TAG_FLOAT = 3, TAG_EXTENSIBLE = 0xFFFE };
enum { PLAIN_FORMAT_BYTES = 16, EXTENSIBLE_FORMAT_BYTES = 40, SUBFORMAT_PLACE = 24 };
enum { PIECE_BYTES = 1 << 16 }; // More than the header can give to a sample of all channels.

#define CONVERT "convert it, as with `ffmpeg -i FILE -c:a pcm_s16le NEW.wav`"

static SNUG_PRINTF_LIKE(2) bool refuse(SnugWav *wav, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(wav->problem, sizeof wav->problem, format, arguments);
  va_end(arguments);
  return false;
}

static bool refuse_unreadable(SnugWav *wav) {
  return refuse(wav, "cannot be read: %s", strerror(errno));
}

static bool read_header_bytes(SnugWav *wav, uint8_t *bytes, size_t count) {
  if (fread(bytes, 1, count, wav->file) == count) {
    return true;
  }
  return ferror(wav->file) ? refuse_unreadable(wav)
                           : refuse(wav, "is cut short: it ends before its sound begins");
}

static bool skip_header_bytes(SnugWav *wav, int64_t count) {
  uint8_t unwanted[4096];
  for (; count > 0; count -= (int64_t)sizeof unwanted) {
    if (!read_header_bytes(wav, unwanted, (size_t)snug_size_min(count, sizeof unwanted))) {
      return false;
    }
  }
  return true;
}

// Also gives the length that the file claims for all after its first 8 bytes.
static bool read_signature(SnugWav *wav, int64_t *length) {
  static const char *const others[][2] = {{"fLaC", "FLAC"},        {"OggS", "Ogg"},
                                          {"ID3", "MP3"},          {"FORM", "AIFF"},
                                          {"NIST", "NIST SPHERE"}, {"RIFX", "big-endian WAV"},
                                          {"RF64", "RF64"}};
  uint8_t start[12] = {0};
  size_t count = fread(start, 1, sizeof start, wav->file);
  if (count == 0) {
    return ferror(wav->file) ? refuse_unreadable(wav) : refuse(wav, "is empty");
  }
  for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
    if (memcmp(start, others[i][0], strlen(others[i][0])) == 0) {
      return refuse(wav, "is %s, not plain WAV; " CONVERT, others[i][1]);
    }
  }
  *length = (int64_t)snug_little_endian(start + 4, 4);
  bool is_wave = count < sizeof start || memcmp(start + 8, "WAVE", 4) == 0;
  return (memcmp(start, "RIFF", 4) == 0 && is_wave) || refuse(wav, "is not a WAV file");
}

static const char *encoding_name(int tag) {
  switch (tag) {
  case 0x02:
  case 0x11:
    return "ADPCM";
  case 0x06:
    return "A-law";
  case 0x07:
    return "mu-law";
  case 0x31:
    return "GSM";
  case 0x55:
    return "MP3";
  default:
    return "an unknown encoding";
  }
}

// An extensible format names its encoding by a GUID, which for the usual ones starts with the tag.
static int encoding_tag(const uint8_t *format) {
  static const uint8_t usual_end[] = {0, 0, 0, 0, 0x10, 0, 0x80, 0, 0, 0xAA, 0, 0x38, 0x9B, 0x71};
  int tag = (int)snug_little_endian(format, 2);
  bool has_usual_guid = memcmp(format + SUBFORMAT_PLACE + 2, usual_end, sizeof usual_end) == 0;
  return tag == TAG_EXTENSIBLE && has_usual_guid
             ? (int)snug_little_endian(format + SUBFORMAT_PLACE, 2)
             : tag;
}

static bool take_format(SnugWav *wav, const uint8_t *format) {
  int tag = encoding_tag(format);
  if (tag != TAG_PCM && tag != TAG_FLOAT) {
    return refuse(wav, "is compressed with %s (format 0x%04X); " CONVERT, encoding_name(tag),
                  (unsigned)tag);
  }
  wav->is_float = tag == TAG_FLOAT;
  wav->channels = (int)snug_little_endian(format + 2, 2);
  wav->rate = (int64_t)snug_little_endian(format + 4, 4);
  int block_bytes = (int)snug_little_endian(format + 12, 2);
  int bits = (int)snug_little_endian(format + 14, 2);
  wav->sample_bytes = (bits + 7) / 8; // Samples of 12 or 20 bits fill their bytes from the top.
  if (wav->is_float ? bits != 32 && bits != 64 : bits < 1 || bits > 32) {
    return refuse(wav, "has %s of %d bits; " CONVERT, wav->is_float ? "floats" : "integers", bits);
  }
  if (wav->rate == 0 || wav->channels == 0 || block_bytes != wav->channels * wav->sample_bytes) {
    return refuse(wav, "has a damaged header: %" PRId64 " Hz, %d channels of %d bits in %d bytes",
                  wav->rate, wav->channels, bits, block_bytes);
  }
  return true;
}

// A chunk of odd length has one more byte after it.
static bool read_chunk(SnugWav *wav, bool is_format, int64_t length) {
  if (!is_format) {
    return skip_header_bytes(wav, length + length % 2);
  }
  if (length < PLAIN_FORMAT_BYTES) {
    return refuse(wav, "has a damaged header: its format takes %" PRId64 " bytes", length);
  }
  uint8_t format[EXTENSIBLE_FORMAT_BYTES] = {0};
  int64_t wanted = snug_size_min(length, sizeof format);
  return read_header_bytes(wav, format, (size_t)wanted) && take_format(wav, format) &&
         skip_header_bytes(wav, length - wanted + length % 2);
}

// A program that writes to a pipe cannot go back to fill in the length. It leaves 0, or a number at
// or just below 2^31 or 2^32.
static bool is_placeholder(int64_t length) {
  const int64_t half = INT64_C(1) << 31;
  const int64_t slack = 1 << 17;
  return length == 0 || (length >= half - slack && length <= half) || length >= 2 * half - slack;
}

// `rest` is what the length of the whole file leaves for the sound and the chunks after it.
static bool start_sound(SnugWav *wav, int64_t length, int64_t rest) {
  if (wav->channels == 0) {
    return refuse(wav, "has a damaged header: no format comes before its sound");
  }
  bool is_empty = length == 0 && rest > 0;
  wav->data_bytes = is_placeholder(length) && !is_empty ? -1 : length;
  return true;
}

bool snug_wav_start(SnugWav *wav, FILE *file) {
  *wav = (SnugWav){.file = file};
  int64_t whole = 0;
  if (!read_signature(wav, &whole)) {
    return false;
  }
  int64_t rest = is_placeholder(whole) ? 0 : whole - 4;
  uint8_t head[8];
  while (read_header_bytes(wav, head, sizeof head)) {
    int64_t length = (int64_t)snug_little_endian(head + 4, 4);
    rest -= (int64_t)sizeof head;
    if (memcmp(head, "data", 4) == 0) {
      return start_sound(wav, length, rest);
    }
    if (!read_chunk(wav, memcmp(head, "fmt ", 4) == 0, length)) {
      return false;
    }
    rest -= length + length % 2;
  }
  return false;
}

static double sample_value(const SnugWav *wav, const uint8_t *bytes) {
  uint64_t bits = snug_little_endian(bytes, wav->sample_bytes);
  if (!wav->is_float) {
    // Only samples of one byte are stored without a sign.
    uint64_t middle = UINT64_C(1) << (8 * wav->sample_bytes - 1);
    return (double)(wav->sample_bytes == 1 ? bits : bits ^ middle) / (double)middle - 1;
  }
  union {
    uint32_t bits;
    float value;
  } narrow = {(uint32_t)bits};
  union {
    uint64_t bits;
    double value;
  } wide = {bits};
  return wav->sample_bytes == 4 ? narrow.value : wide.value;
}

static bool mix(SnugWav *wav, const uint8_t *bytes, int count, float *samples) {
  if (wav->channels == 1 && wav->sample_bytes == 2 && !wav->is_float) { // As most speech is.
    for (int i = 0; i < count; i++, bytes += 2) {
      samples[i] = (float)(int16_t)(bytes[0] | bytes[1] << 8) * 0x1p-15F;
    }
    return true;
  }
  for (int i = 0; i < count; i++) {
    double sum = 0;
    for (int channel = 0; channel < wav->channels; channel++) {
      sum += sample_value(wav, bytes);
      bytes += wav->sample_bytes;
    }
    double mean = sum / wav->channels;
    if (isnan(mean) || fabs(mean) > FLT_MAX) {
      return refuse(wav, "has a sample that is not a finite f32");
    }
    samples[i] = (float)mean;
  }
  return true;
}

static bool read_sound(SnugWav *wav, uint8_t *bytes, int64_t *count) {
  bool is_sized = wav->data_bytes >= 0;
  int64_t wanted = is_sized ? snug_size_min(*count, wav->data_bytes - wav->bytes_read) : *count;
  *count = (int64_t)fread(bytes, 1, (size_t)wanted, wav->file);
  wav->bytes_read += *count;
  if (ferror(wav->file)) {
    return refuse_unreadable(wav);
  }
  if (is_sized && *count < wanted) {
    return refuse(wav, "is cut short: it has %" PRId64 " of its %" PRId64 " bytes of sound",
                  wav->bytes_read, wav->data_bytes);
  }
  return true;
}

int snug_wav_read(SnugWav *wav, float *samples, int most) {
  uint8_t bytes[PIECE_BYTES];
  int64_t block_bytes = (int64_t)wav->channels * wav->sample_bytes;
  int64_t length = snug_size_min(most, PIECE_BYTES / block_bytes) * block_bytes;
  if (!read_sound(wav, bytes, &length)) {
    return -1;
  }
  bool is_padded = wav->data_bytes < 0 && length % block_bytes == 1 && wav->bytes_read % 2 == 0;
  if (length % block_bytes != 0 && !is_padded) {
    refuse(wav, "is cut short: its sound ends inside a sample");
    return -1;
  }
  int count = (int)(length / block_bytes);
  return mix(wav, bytes, count, samples) ? count : -1;
}
