// Writes a conversation as a model's chat template would, from the joints that the compiler has
// learnt of it. The compiler checks those joints with this same code.
#ifndef SNUG_RUNNER_TEXT_CHAT_H
#define SNUG_RUNNER_TEXT_CHAT_H

#include <time.h>

#include "io/error.h"
#include "runner/text/record.h"
#include "runner/tokenizer/tokenizer.h"

typedef struct SnugMessage {
  SnugChatRole role;
  SnugString content;
} SnugMessage;

// "system", "user" and "assistant".
extern const char *const snug_chat_role_names[SNUG_CHAT_ASSISTANT + 1];

// The caller sets the first four members.
typedef struct SnugChatText {
  char *bytes;
  size_t capacity;
  // For each message, in the order of `snug_chat_message_at`, where its content is. As an
  // encoding's `plain_ranges`, they keep a message from becoming a control token.
  SnugByteRange *contents;
  const struct tm *date; // Null for now.
  size_t length;         // If this is more than the capacity, the text has been cut.
} SnugChatText;

// If the last message is the user's, the text ends where the model's reply begins. If it is the
// assistant's, the text is a finished conversation. Fails on an order of roles that the template
// does not take.
bool snug_chat_render(const SnugTextRecord *record, const SnugMessage *messages, size_t count,
                      SnugChatText *text, SnugIoError *error);

// The message that the text has at a place. That is their own order, unless the template moves the
// system's.
const SnugMessage *snug_chat_message_at(const SnugChatRecord *chat, const SnugMessage *messages,
                                        size_t count, size_t place);

// The role under which the joints have a message. A null one is what follows the last.
static inline SnugChatRole snug_chat_role_after(SnugChatRole before, const SnugMessage *message,
                                                bool is_last) {
  if (message == NULL) {
    return before == SNUG_CHAT_ANSWER ? SNUG_CHAT_EDGE : SNUG_CHAT_REPLY;
  }
  return is_last && message->role == SNUG_CHAT_ASSISTANT ? SNUG_CHAT_ANSWER : message->role;
}

// The end of a message of the assistant's that is rendered like all of it in later turns.
SnugString snug_chat_remembered(const SnugChatRecord *chat, SnugString content);

#endif
