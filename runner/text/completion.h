// Generation from text to text: the tokenizer and the chat template around a generator. The command
// `generate` and the Python package are both built on this.
#ifndef SNUG_RUNNER_TEXT_COMPLETION_H
#define SNUG_RUNNER_TEXT_COMPLETION_H

#include "runner/text/chat.h"
#include "runner/text/generator.h"

// What is said in a conversation: the messages, whose contents follow each other in `bytes`.
typedef struct SnugTranscript {
  SnugMessage *messages;
  size_t count;
  size_t most_messages;
  char *bytes;
  size_t length;
  size_t capacity;
} SnugTranscript;

typedef struct SnugCompletion {
  SnugTextWorkspace workspace;
  SnugGenerator generator;
  SnugTranscript transcript; // For the caller to fill.
  SnugChatText rendered;
  int32_t *prompt;
  bool is_done; // The last piece has been given.
  double prompt_seconds;
  double generate_seconds;
} SnugCompletion;

// What the plan must hold for one.
int64_t snug_completion_bytes(const SnugGenerationRecord *record);

// Fails, with the cause, if the program cannot generate text or, where that is asked, chat.
bool snug_completion_check(const SnugTextRecord *record, bool is_chat, SnugIoError *error);

// `ports` has the plan's `port_bytes`. It is to be closed whether or not this succeeds.
bool snug_completion_open(SnugCompletion *completion, const SnugModel *model, SnugContext *context,
                          void *ports, SnugIoError *error);
void snug_completion_close(SnugCompletion *completion);

// Begins a message of the transcript, and adds bytes to its last. Both fail as a full context does.
bool snug_completion_add_message(SnugCompletion *completion, SnugChatRole role, SnugIoError *error);
bool snug_completion_add_text(SnugCompletion *completion, SnugString text, SnugIoError *error);

// Begins the reply to the transcript's messages or, unless the request is for a chat, the
// continuation of its only one.
bool snug_completion_begin(SnugCompletion *completion, const SnugGenerationRequest *request,
                           SnugIoError *error);

// The next piece of text, until `is_done`. It is whole UTF-8, may be empty, and lasts until the
// next call.
bool snug_completion_next(SnugCompletion *completion, SnugString *piece, SnugIoError *error);

// Says that the context is full, and returns false.
bool snug_completion_refuse_length(const SnugCompletion *completion, SnugIoError *error);

// A seed that differs from run to run.
uint64_t snug_fresh_seed(void);

#endif
