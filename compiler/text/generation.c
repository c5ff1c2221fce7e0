// Describes how a language model generates text: which of the entries it has, and what its
// generation_config.json or its GGUF file says.
#include <math.h>
#include <string.h>

#include "compiler/text/builder.h"
#include "ir/ops/op.h"
#include "runner/text/completion.h"
#include "support/sizes.h"

// Whether the entry's only input is an i64 of that rank, and its only size that input's length.
static bool takes_tokens(const Function *entry, int rank) {
  Values inputs = entry->body->parameters;
  if (inputs.count != 1 || entry->sizes.count != rank) {
    return false;
  }
  Type type = inputs.items[0]->type;
  return type.element == SNUG_I64 && type.shape.rank == rank &&
         (rank == 0 || (type.shape.dims[0]->low <= 1 &&
                        type.shape.dims[0]->high == entry->sizes.items[0]->high));
}

// The axes of its only output, if that is an f32 of that rank and ends in a constant one.
static const Dim *const *logit_axes(const Function *entry, int rank) {
  const Type *type = entry->output_names.count == 1 ? &entry->body->results.items[0]->type : NULL;
  bool suits = type && type->element == SNUG_F32 && type->shape.rank == rank &&
               dim_is_constant(type->shape.dims[rank - 1]);
  return suits ? type->shape.dims : NULL;
}

// The number of logits in a row of the entry's, or 0 if it is not of that form.
static int64_t vocabulary_of(const Function *entry, int input_rank, int output_rank) {
  const Dim *const *axes =
      entry && takes_tokens(entry, input_rank) ? logit_axes(entry, output_rank) : NULL;
  return axes ? axes[output_rank - 1]->constant : 0;
}

int64_t text_vocabulary(const TextBuilder *builder) {
  return vocabulary_of(text_entry(builder, "prompt"), 1, 1);
}

// Rounding to fewer bits, or a choice such as that of experts, can turn a difference in the last
// place into a large one.
static void find_discontinuity(void *is_found, Node *node) {
  Element from = node->operand_count > 0 ? node->inputs[0]->type.element : SNUG_BOOL;
  bool narrows = node->op == &op_cast && from == SNUG_F32 &&
                 snug_element_bytes(node->results[0]->type.element) < snug_element_bytes(from);
  *(bool *)is_found |= narrows || node->op == &op_topk;
}

static bool is_continuous(const Session *session, const Function *entry) {
  const PipelineOptions *options = &session->pipeline;
  bool is_found =
      options->rounds_products || options->rounds_activations || options->target.allows_tf32;
  block_walk(entry->body, find_discontinuity, &is_found);
  return !is_found;
}

static void describe_entries(TextBuilder *builder, SnugGenerationRecord *record) {
  const Function *prompt = text_entry(builder, "prompt");
  const Function *extend = text_entry(builder, "extend");
  const Function *rewind = text_entry(builder, "rewind");
  record->vocabulary = vocabulary_of(prompt, 1, 1);
  if (record->vocabulary == 0 || record->vocabulary > INT32_MAX ||
      vocabulary_of(text_entry(builder, "step"), 0, 1) != record->vocabulary) {
    fail_with(builder->context, STATUS_BAD_INPUT,
              "it lacks the entries prompt(tokens: i64[T]) and step(token: i64[]), each of which "
              "gives the next token's logits as a vector of f32");
  }
  record->context = size_min(prompt->sizes.items[0]->high, INT32_MAX);
  if (vocabulary_of(extend, 1, 2) == record->vocabulary &&
      extend->sizes.items[0]->high >= record->context) {
    record->extend_rows = logit_axes(extend, 2)[0]->high;
  }
  record->can_rewind = rewind && takes_tokens(rewind, 0) && rewind->output_names.count == 0;
  record->can_guess =
      record->can_rewind && record->extend_rows > 1 && is_continuous(builder->session, extend);
}

static double number_or(json_t *settings, const char *key, double usual) {
  json_t *value = json_object_get(settings, key);
  return json_is_number(value) ? json_number_value(value) : usual;
}

// What a folder leaves out is as in transformers, whose top-k is 50.
static void describe_sampling(SnugGenerationRecord *record, json_t *folder, json_t *gguf) {
  record->is_sampled = json_is_true(json_object_get(folder, "do_sample"));
  const struct {
    double *field;
    const char *name;
    const char *gguf_name;
    double usual;
  } settings[] = {
      {&record->sampling.temperature, "temperature", "general.sampling.temp", 1},
      {&record->sampling.top_k, "top_k", "general.sampling.top_k", record->is_sampled ? 50 : 0},
      {&record->sampling.top_p, "top_p", "general.sampling.top_p", 1},
      {&record->sampling.min_p, "min_p", "general.sampling.min_p", 0},
      {&record->sampling.repetition_penalty, "repetition_penalty",
       "general.sampling.penalty_repeat", 1},
      {&record->sampling.max_tokens, "max_new_tokens", "", INFINITY},
  };
  for (int i = 0; i < COUNT_OF(settings); i++) {
    *settings[i].field = number_or(folder, settings[i].name,
                                   number_or(gguf, settings[i].gguf_name, settings[i].usual));
  }
  record->sampling.top_k = fmax(record->sampling.top_k, 0); // Some write -1 for no limit.
  record->is_sampled |= json_object_get(gguf, "general.sampling.temp") != NULL;
}

// The settings that would change transformers' text, unless they have the value that does nothing.
static const char *ignored_settings(Context *context, json_t *settings, int64_t most_tokens) {
  static const struct {
    const char *name;
    double neutral;
  } known[] = {
      {"num_beams", 1},
      {"typical_p", 1},
      {"no_repeat_ngram_size", 0},
      {"min_length", 0},
      {"min_new_tokens", 0},
      {"penalty_alpha", 0},
      {"epsilon_cutoff", 0},
      {"eta_cutoff", 0},
      {"guidance_scale", 1},
      {"presence_penalty", 0},
      {"frequency_penalty", 0},
      {"encoder_repetition_penalty", 1},
      {"encoder_no_repeat_ngram_size", 0},
      {"num_return_sequences", 1},
      {"top_h", NAN},
      {"max_time", NAN},
      {"dola_layers", NAN},
      {"token_healing", NAN},
      {"watermarking_config", NAN},
      {"exponential_decay_length_penalty", NAN},
      {"bad_words_ids", NAN},
      {"suppress_tokens", NAN},
      {"begin_suppress_tokens", NAN},
      {"sequence_bias", NAN},
      {"stop_strings", NAN},
      {"forced_bos_token_id", NAN},
      {"forced_eos_token_id", NAN},
  };
  Text names = text_new(context);
  for (int i = 0; i < COUNT_OF(known); i++) {
    json_t *value = json_object_get(settings, known[i].name);
    if (json_is_number(value) ? json_number_value(value) != known[i].neutral
                              : json_array_size(value) + json_object_size(value) > 0 ||
                                    json_is_string(value) || json_is_true(value)) {
      text_format(&names, "%s%s", names.length > 0 ? ", " : "", known[i].name);
    }
  }
  enum { USUAL_MAX_LENGTH = 20 }; // Older versions wrote it into every configuration.
  double length = number_or(settings, "max_length", USUAL_MAX_LENGTH);
  if (length != USUAL_MAX_LENGTH && length < (double)most_tokens &&
      !json_is_number(json_object_get(settings, "max_new_tokens"))) {
    text_format(&names, "%smax_length", names.length > 0 ? ", " : "");
  }
  return text_string(&names);
}

typedef Vector(int64_t) TokenIds;

static void add_ids(Context *context, TokenIds *ids, json_t *value) {
  if (json_is_integer(value) && json_integer_value(value) >= 0) {
    PUSH(context, *ids, json_integer_value(value));
  }
  for (size_t i = 0; i < json_array_size(value); i++) {
    add_ids(context, ids, json_array_get(value, i));
  }
}

// By the first of these that has any: the generation's settings, the model's, and the tokenizer's.
static TokenIds ids_of(TextBuilder *builder, json_t *settings, json_t *config, const char *role) {
  Context *context = builder->context;
  json_t *places[] = {
      settings, config, json_object_get(config, "text_config"),
      json_object_get(pretrained_json(builder->model, "genai_config.json"), "model")};
  TokenIds ids = {0};
  for (int i = 0; i < COUNT_OF(places) && ids.count == 0; i++) {
    add_ids(context, &ids, json_object_get(places[i], string_format(context, "%s_token_id", role)));
  }
  const char *spelling = ids.count == 0 ? text_special_token(builder, role) : NULL;
  int32_t id =
      spelling ? snug_tokenizer_find(builder->tokenizer, (SnugString){spelling, strlen(spelling)})
               : SNUG_NO_TOKEN;
  if (id != SNUG_NO_TOKEN) {
    PUSH(context, ids, id);
  }
  return ids;
}

void text_describe_generation(TextBuilder *builder) {
  Context *context = builder->context;
  SnugGenerationRecord *record = &builder->record.generation;
  describe_entries(builder, record);
  json_t *config = pretrained_json(builder->model, "config.json");
  json_t *settings = pretrained_json(builder->model, "generation_config.json");
  settings = settings ? settings : config; // Where older folders have them.
  describe_sampling(record, settings, config);
  SnugIoError error;
  if (!snug_sampling_check(&record->sampling, &error)) {
    fail_with(context, STATUS_BAD_INPUT, "a setting for generation in '%s' is wrong: %s",
              builder->model->path, error.message);
  }
  const char *ignored = ignored_settings(context, settings, record->context);
  record->ignored = *ignored ? text_add_string(builder, ignored) : (SnugTextSlice){0};

  TokenIds begins = ids_of(builder, settings, config, "bos");
  TokenIds ends = ids_of(builder, settings, config, "eos");
  add_ids(context, &ends, json_object_get(builder->gguf, "tokenizer.ggml.eot_token_id"));
  add_ids(context, &ends, json_object_get(builder->gguf, "tokenizer.ggml.eom_token_id"));
  record->begin_token = begins.count > 0 ? begins.items[0] : SNUG_NO_TOKEN;
  record->turn_end_token = SNUG_NO_TOKEN;
  record->end_tokens = text_add_bytes(builder, ends.items, (size_t)ends.count * sizeof(int64_t));
  text_reserve(builder, snug_completion_bytes(record));
}
