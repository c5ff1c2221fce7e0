// Sorts the window of an encoder into batches, calls the model on each, and hands out the results.
#include <stdlib.h>
#include <string.h>

#include "runner/status.h"
#include "runner/text/encoder.h"

// On a CPU, one more call costs about as much as so many tokens of padding.
enum { CALL_TOKENS = 32 };

// Neighbours among the sorted texts. Equal ones share a row.
typedef struct Batch {
  SnugWindowText **texts;
  int32_t count;
  int64_t rows;
  int64_t length;
} Batch;

static int64_t larger(int64_t first, int64_t second) {
  return first > second ? first : second;
}

// The longest come first.
static int compare_texts(const void *left, const void *right) {
  const SnugWindowText *first = *(SnugWindowText *const *)left;
  const SnugWindowText *second = *(SnugWindowText *const *)right;
  if (first->length != second->length) {
    return second->length - first->length;
  }
  int order = memcmp(first->ids, second->ids, (size_t)first->length * sizeof *first->ids);
  return order != 0 ? order : memcmp(first->types, second->types, (size_t)first->length);
}

// A GPU, or a program that offloads, pays far more for a call, so its batches are always filled.
static Batch cut_batch(const SnugEncoder *encoder, int32_t start) {
  const SnugEncoderRecord *record = encoder->record;
  Batch batch = {encoder->sorted + start, 0, 0, 0};
  batch.length = larger(batch.texts[0]->length, record->least_length);
  int64_t padding = 0;
  for (; start + batch.count < encoder->text_count; batch.count++) {
    SnugWindowText **text = &batch.texts[batch.count];
    if (batch.count == 0 || compare_texts(text - 1, text) != 0) {
      padding += batch.length - larger((*text)->length, record->least_length);
      bool is_full =
          batch.rows == record->most_texts || (batch.rows + 1) * batch.length > record->most_tokens;
      bool is_wasteful = padding > CALL_TOKENS && encoder->model->backend == NULL;
      if (batch.rows >= record->least_texts && (is_full || is_wasteful)) {
        break;
      }
      batch.rows++;
    }
    (*text)->row = (int32_t)batch.rows - 1;
  }
  batch.rows = larger(batch.rows, record->least_texts);
  return batch;
}

// Padding is zeros in every input.
static void fill_input(const Batch *batch, SnugEncoderInput kind, int64_t *input) {
  memset(input, 0, (size_t)(batch->rows * batch->length) * sizeof *input);
  for (int32_t i = 0; i < batch->count; i++) {
    const SnugWindowText *text = batch->texts[i];
    int64_t *row = input + text->row * batch->length;
    for (int32_t at = 0; at < text->length; at++) {
      row[at] = kind == SNUG_ENCODER_IDS     ? text->ids[at]
                : kind == SNUG_ENCODER_TYPES ? text->types[at]
                                             : 1;
    }
  }
}

static bool call(SnugEncoder *encoder, const Batch *batch, SnugIoError *error) {
  const SnugEncoderRecord *record = encoder->record;
  const SnugEntryInfo *entry = &encoder->model->entries[record->entry];
  const void *inputs[SNUG_ENCODER_INPUT_COUNT] = {0};
  int64_t sizes[2] = {0};
  for (int i = 0; i < entry->input_count; i++) {
    SnugEncoderInput kind = record->inputs[i];
    inputs[i] = encoder->inputs[kind];
    if (kind != SNUG_ENCODER_PROMPT_LENGTH) {
      fill_input(batch, kind, encoder->inputs[kind]);
    }
    for (int axis = 0; axis < entry->inputs[i].rank; axis++) {
      if (entry->inputs[i].axes[axis].size >= 0) {
        sizes[entry->inputs[i].axes[axis].size] = axis == 0 ? batch->rows : batch->length;
      }
    }
  }
  void *outputs[SNUG_ENCODER_OUTPUT_COUNT] = {encoder->outputs[0], encoder->outputs[1]};
  SnugStatus status = snug_call(encoder->context, record->entry, sizes, inputs, outputs, NULL);
  return snug_succeeded(status, snug_error(encoder->context), error);
}

static SnugVerdict verdict_of(const float *scores, int64_t count) {
  SnugVerdict best = {0, scores[0]};
  for (int32_t label = 1; label < count; label++) {
    best = scores[label] > best.score ? (SnugVerdict){label, scores[label]} : best;
  }
  return best;
}

static bool take_results(const SnugEncoder *encoder, const Batch *batch, const SnugWindowText *text,
                         SnugIoError *error) {
  const SnugEncoderRequest *request = &encoder->request;
  int64_t width = encoder->record->width;
  bool tags = encoder->record->task == SNUG_ENCODER_TAGS;
  int64_t offset = text->row * (tags ? batch->length : 1) * width;
  const float *scores = encoder->outputs[SNUG_ENCODER_SCORES];
  for (int32_t at = 0; scores != NULL && at < (tags ? text->length : 1); at++) {
    text->verdicts[at] = verdict_of(scores + offset + at * width, width);
  }
  int64_t number = encoder->added - encoder->text_count + (text - encoder->texts);
  const float *values = request->wants_scores ? scores : encoder->outputs[SNUG_ENCODER_VALUES];
  return request->take_row == NULL ||
         request->take_row(request->owner, number, values + offset, error);
}

bool snug_encoder_flush(SnugEncoder *encoder, SnugIoError *error) {
  const SnugEncoderRequest *request = &encoder->request;
  int32_t count = encoder->text_count;
  for (int32_t i = 0; i < count; i++) {
    encoder->sorted[i] = &encoder->texts[i];
  }
  qsort((void *)encoder->sorted, (size_t)count, sizeof(SnugWindowText *), compare_texts);
  bool ok = true;
  for (int32_t start = 0; ok && start < count;) {
    Batch batch = cut_batch(encoder, start);
    ok = (request->before_call == NULL || request->before_call(request->owner, error)) &&
         call(encoder, &batch, error);
    for (int32_t i = 0; ok && i < batch.count; i++) {
      ok = take_results(encoder, &batch, batch.texts[i], error);
    }
    start += batch.count;
  }
  for (int32_t i = 0; ok && request->take_text != NULL && i < count; i++) {
    ok = request->take_text(request->owner, &encoder->texts[i], error);
  }
  encoder->next = count > 0 ? encoder->texts[0] : encoder->next;
  encoder->token_count = encoder->text_count = 0;
  return ok;
}
