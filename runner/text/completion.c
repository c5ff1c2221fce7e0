// Encodes a prompt, and decodes what the generator makes of it.
//
// Each turn renders and encodes the whole conversation, so its tokens are those of the template,
// even one that rewrites earlier turns. The generator then keeps what it can of its cache.
#include "runner/text/completion.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "io/random.h"
#include "runner/process.h"
#include "runner/tokenizer/text.h"

// The buffers for text have so much for each token of the context, and a little more.
enum { TOKEN_BYTES = 32, SPARE_BYTES = 4096 };

static int64_t lay_out(SnugCompletion *completion, char *memory,
                       const SnugGenerationRecord *record) {
  SnugLayout layout = {.memory = memory};
  int64_t text_bytes = record->context * TOKEN_BYTES + SPARE_BYTES;
  snug_generator_lay_out(&completion->generator, &layout, record);
  completion->prompt = snug_layout_take(&layout, record->context, sizeof(int32_t));
  SnugTranscript *transcript = &completion->transcript;
  transcript->messages = snug_layout_take(&layout, record->context + 1, sizeof(SnugMessage));
  transcript->most_messages = (size_t)record->context + 1;
  transcript->bytes = snug_layout_take(&layout, text_bytes, 1);
  completion->rendered.bytes = snug_layout_take(&layout, text_bytes, 1);
  completion->rendered.contents =
      snug_layout_take(&layout, record->context + 1, sizeof(SnugByteRange));
  completion->rendered.capacity = transcript->capacity = (size_t)text_bytes;
  return layout.bytes;
}

int64_t snug_completion_bytes(const SnugGenerationRecord *record) {
  return lay_out(&(SnugCompletion){0}, NULL, record);
}

bool snug_completion_check(const SnugTextRecord *record, bool is_chat, SnugIoError *error) {
  const char *obstacle = snug_text_obstacle(record, offsetof(SnugTextRecord, generation.obstacle));
  if (obstacle != NULL) {
    return snug_io_fail(error, "the model cannot generate text: %s", obstacle);
  }
  obstacle = is_chat ? snug_text_at(record, record->chat.obstacle) : NULL;
  return obstacle == NULL || snug_io_fail(error, "the model cannot chat: %s", obstacle);
}

bool snug_completion_open(SnugCompletion *completion, const SnugModel *model, SnugContext *context,
                          void *ports, SnugIoError *error) {
  *completion = (SnugCompletion){.generator = {model, context, .logits = ports}, .is_done = true};
  if (!snug_text_workspace_open(&completion->workspace, model->text, error)) {
    return false;
  }
  lay_out(completion, completion->workspace.buffers, &model->text->generation);
  return true;
}

void snug_completion_close(SnugCompletion *completion) {
  snug_text_workspace_close(&completion->workspace);
}

bool snug_completion_refuse_length(const SnugCompletion *completion, SnugIoError *error) {
  return snug_io_fail(error,
                      "the context of %" PRId64 " tokens is full; --context sets it when compiling",
                      completion->generator.model->text->generation.context);
}

static bool refuse_bytes(const SnugCompletion *completion, SnugIoError *error) {
  snug_completion_refuse_length(completion, error);
  return snug_io_locate(error, "the text has more than %zu bytes", completion->transcript.capacity);
}

bool snug_completion_add_message(SnugCompletion *completion, SnugChatRole role,
                                 SnugIoError *error) {
  SnugTranscript *transcript = &completion->transcript;
  if (transcript->count == transcript->most_messages) {
    return snug_completion_refuse_length(completion, error);
  }
  transcript->messages[transcript->count++] =
      (SnugMessage){role, {transcript->bytes + transcript->length, 0}};
  return true;
}

bool snug_completion_add_text(SnugCompletion *completion, SnugString text, SnugIoError *error) {
  SnugTranscript *transcript = &completion->transcript;
  if (text.length > transcript->capacity - transcript->length) {
    return refuse_bytes(completion, error);
  }
  if (text.length > 0) {
    memmove(transcript->bytes + transcript->length, text.bytes, text.length);
  }
  transcript->length += text.length;
  transcript->messages[transcript->count - 1].content.length += text.length;
  return true;
}

// The tokenizer would count the offset in a text that the user never sees.
static bool check_messages(const SnugTranscript *transcript, SnugIoError *error) {
  for (size_t i = 0; i < transcript->count; i++) {
    SnugMessage message = transcript->messages[i];
    size_t valid = snug_valid_bytes(message.content);
    if (valid < message.content.length) {
      return snug_io_fail(
          error, "the %s's message is not UTF-8: it has the byte 0x%02X at offset %zu",
          snug_chat_role_names[message.role], (uint8_t)message.content.bytes[valid], valid);
    }
  }
  return true;
}

static bool render(SnugCompletion *completion, SnugEncoding *encoding, SnugIoError *error) {
  const SnugTranscript *transcript = &completion->transcript;
  SnugChatText *rendered = &completion->rendered;
  size_t count = transcript->count;
  if (count == 0 || transcript->messages[count - 1].role != SNUG_CHAT_USER) {
    return snug_io_misuse(error, "the last message must be the user's");
  }
  if (!check_messages(transcript, error) ||
      !snug_chat_render(completion->generator.model->text, transcript->messages, count, rendered,
                        error)) {
    return false;
  }
  *encoding = (SnugEncoding){.text = {rendered->bytes, rendered->length},
                             .plain_ranges = rendered->contents,
                             .plain_range_count = count};
  return rendered->length <= rendered->capacity || refuse_bytes(completion, error);
}

static bool encode(SnugCompletion *completion, bool is_chat, SnugTokens *tokens,
                   SnugIoError *error) {
  const SnugGenerationRecord *record = &completion->generator.model->text->generation;
  SnugTokenizer *tokenizer = completion->workspace.tokenizer;
  SnugEncoding encoding = {completion->transcript.messages[0].content, .uses_template = true};
  *tokens = (SnugTokens){completion->prompt, .capacity = (size_t)record->context};
  if (is_chat && !render(completion, &encoding, error)) {
    return false;
  }
  if (!snug_tokenizer_encode_into(tokenizer, &encoding, tokens)) {
    return snug_io_fail(error, "%s", snug_tokenizer_error(tokenizer));
  }
  if (tokens->count == 0 && record->begin_token >= 0) {
    tokens->ids[tokens->count++] = (int32_t)record->begin_token;
  }
  if (tokens->count == tokens->capacity) {
    return snug_completion_refuse_length(completion, error);
  }
  return tokens->count > 0 ||
         snug_io_fail(error, "the text is empty, and the model has no token to begin one");
}

bool snug_completion_begin(SnugCompletion *completion, const SnugGenerationRequest *request,
                           SnugIoError *error) {
  double start = snug_now_seconds();
  SnugTokens tokens;
  completion->is_done = !snug_sampling_check(&request->sampling, error) ||
                        !encode(completion, request->is_chat, &tokens, error) ||
                        !snug_generator_begin(&completion->generator, tokens.ids,
                                              (int64_t)tokens.count, request, error);
  snug_tokenizer_decode_begin(
      completion->workspace.tokenizer,
      (SnugDecoding){.skips_special = true, .is_continuation = !request->is_chat});
  completion->prompt_seconds = snug_now_seconds() - start;
  completion->generate_seconds = 0;
  return !completion->is_done;
}

bool snug_completion_next(SnugCompletion *completion, SnugString *piece, SnugIoError *error) {
  double start = snug_now_seconds();
  SnugGenerator *generator = &completion->generator;
  SnugTokenizer *tokenizer = completion->workspace.tokenizer;
  bool has_token = generator->stop == SNUG_STOP_NONE;
  if (has_token && !snug_generator_next(generator, error)) {
    completion->is_done = true;
    return false;
  }
  completion->is_done = !has_token || generator->stop == SNUG_STOP_END;
  *piece = completion->is_done
               ? snug_tokenizer_decode_end(tokenizer)
               : snug_tokenizer_decode(tokenizer, generator->tokens[generator->length - 1]);
  completion->generate_seconds += snug_now_seconds() - start;
  return true;
}

// Few enough bits for any reader of JSON.
uint64_t snug_fresh_seed(void) {
  uint64_t state = (uint64_t)(snug_now_seconds() * 1e9) ^ (uint64_t)getpid() << 40;
  return snug_next_random(&state) >> 11;
}
