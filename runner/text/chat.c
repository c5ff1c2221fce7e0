// Puts the fixed text of a chat template between messages, which it trims as the template would.
#include "runner/text/chat.h"

#include <string.h>
#include <utf8proc.h>

const char *const snug_chat_role_names[] = {"system", "user", "assistant"};

// White space is that of Python's `str.strip`.
static bool is_trimmed(int32_t character, SnugTrim trim) {
  if (trim != SNUG_TRIM_SPACE || character < 0) {
    return trim == SNUG_TRIM_NEWLINES && character == '\n';
  }
  const utf8proc_property_t *property = utf8proc_get_property(character);
  return property->category == UTF8PROC_CATEGORY_ZS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

static SnugString trimmed(SnugString text, SnugTrim front, SnugTrim back) {
  size_t start = 0;
  size_t end = 0;
  for (size_t at = 0, next = 0; at < text.length; at = next) {
    int32_t character = -1;
    utf8proc_ssize_t width = utf8proc_iterate((const uint8_t *)text.bytes + at,
                                              (utf8proc_ssize_t)(text.length - at), &character);
    next = at + (width > 0 ? (size_t)width : 1);
    start = start == at && is_trimmed(character, front) ? next : start;
    end = is_trimmed(character, back) ? end : next;
  }
  return (SnugString){text.bytes + start, end > start ? end - start : 0};
}

// The text from the last end of reasoning on. Its bytes are null if it has none.
static SnugString from_reasoning_end(SnugString text) {
  size_t length = strlen(SNUG_CHAT_REASONING_END);
  for (size_t rest = length; rest <= text.length; rest++) {
    if (memcmp(text.bytes + text.length - rest, SNUG_CHAT_REASONING_END, length) == 0) {
      return (SnugString){text.bytes + text.length - rest, rest};
    }
  }
  return (SnugString){0};
}

static SnugString without_reasoning(const SnugChatRecord *chat, SnugString content) {
  size_t length = strlen(SNUG_CHAT_REASONING_END);
  SnugString end = chat->drops_reasoning ? from_reasoning_end(content) : (SnugString){0};
  return end.bytes == NULL ? content
                           : trimmed((SnugString){end.bytes + length, end.length - length},
                                     chat->after_reasoning, SNUG_TRIM_NOTHING);
}

SnugString snug_chat_remembered(const SnugChatRecord *chat, SnugString content) {
  SnugString end = from_reasoning_end(content);
  return chat->drops_reasoning && end.bytes != NULL ? end : content;
}

const SnugMessage *snug_chat_message_at(const SnugChatRecord *chat, const SnugMessage *messages,
                                        size_t count, size_t place) {
  if (!chat->moves_system || messages[0].role != SNUG_CHAT_SYSTEM) {
    return &messages[place];
  }
  size_t user = count - 1;
  while (user > 0 && messages[user].role != SNUG_CHAT_USER) {
    user--;
  }
  return &messages[place >= user ? place : place + 1 < user ? place + 1 : 0];
}

static void append(SnugChatText *text, const char *bytes, size_t length) {
  if (text->length + length <= text->capacity) {
    memcpy(text->bytes + text->length, bytes, length);
  }
  text->length += length;
}

static void append_date(SnugChatText *text, const char *format, size_t length) {
  char copy[128] = "";
  char date[256];
  struct tm now;
  memcpy(copy, format, length < sizeof copy ? length : sizeof copy - 1);
  const struct tm *when =
      text->date != NULL ? text->date : localtime_r(&(time_t){time(NULL)}, &now);
  append(text, date, strftime(date, sizeof date, copy, when));
}

static void append_joint(SnugChatText *text, const char *joint) {
  for (bool is_date = false; *joint != '\0'; is_date = !is_date) {
    size_t length = strcspn(joint, SNUG_CHAT_DATE);
    (is_date ? append_date : append)(text, joint, length);
    joint += length + (joint[length] != '\0');
  }
}

static bool refuse_order(const SnugTextRecord *record, SnugChatRole before, SnugChatRole after,
                         SnugIoError *error) {
  static const char *const places[SNUG_CHAT_ROLE_COUNT] = {"a system message",
                                                           "a message of the user's",
                                                           "a message of the assistant's",
                                                           "a message of the assistant's",
                                                           "the model's reply",
                                                           "the start"};
  const char *obstacle = snug_text_at(record, record->chat.system_obstacle);
  if (obstacle != NULL && (before == SNUG_CHAT_SYSTEM || after == SNUG_CHAT_SYSTEM)) {
    return snug_io_fail(error, "the model takes no system message: %s", obstacle);
  }
  return snug_io_fail(error, "in the model's chat template, %s cannot follow %s", places[after],
                      places[before]);
}

bool snug_chat_render(const SnugTextRecord *record, const SnugMessage *messages, size_t count,
                      SnugChatText *text, SnugIoError *error) {
  const SnugChatRecord *chat = &record->chat;
  SnugChatRole before = SNUG_CHAT_EDGE;
  SnugString pending = {"", 0}; // The last message, whose end the next joint may trim.
  text->length = 0;
  for (size_t place = 0; place <= count; place++) {
    const SnugMessage *message =
        place < count ? snug_chat_message_at(chat, messages, count, place) : NULL;
    SnugChatRole role = snug_chat_role_after(before, message, place + 1 == count);
    SnugString content = message != NULL ? message->content : (SnugString){"", 0};
    bool keeps_reasoning = role == SNUG_CHAT_ANSWER && chat->answer_keeps_reasoning;
    // Reasoning that stays takes the place of the empty one that an answer's joint may have.
    bool has_reasoning = keeps_reasoning && from_reasoning_end(content).bytes != NULL;
    const SnugChatJoint *joint = &chat->joints[before][has_reasoning ? SNUG_CHAT_ASSISTANT : role];
    if (snug_text_at(record, joint->text) == NULL) {
      return refuse_order(record, before, role, error);
    }
    if (place > 0) {
      pending = trimmed(pending, SNUG_TRIM_NOTHING, joint->before);
      text->contents[place - 1] = (SnugByteRange){text->length, text->length + pending.length};
      append(text, pending.bytes, pending.length);
    }
    append_joint(text, snug_text_at(record, joint->text));
    pending = trimmed(content, joint->after, SNUG_TRIM_NOTHING);
    if ((role == SNUG_CHAT_ASSISTANT || role == SNUG_CHAT_ANSWER) && !keeps_reasoning) {
      pending = without_reasoning(chat, pending);
    }
    before = role;
  }
  return true;
}
