// Reads the config.json of Optimum or the genai_config.json of the GenAI builder.
#include "compiler/exported.h"

#include <string.h>

const char *exported_folder(Context *context, const char *model) {
  const char *folder = path_folder(context, model);
  bool is_inner = strcmp(path_name(folder), "onnx") == 0 &&
                  !path_is_file(path_join(context, folder, "tokenizer.json")) &&
                  path_is_file(path_join(context, path_folder(context, folder), "config.json"));
  return is_inner ? path_folder(context, folder) : folder;
}

static int64_t own_context(Pretrained *folder) {
  static const char *const keys[] = {"context_length", "max_position_embeddings", "n_positions"};
  json_t *config = pretrained_json(folder, "config.json");
  json_t *genai = json_object_get(pretrained_json(folder, "genai_config.json"), "model");
  json_t *places[] = {genai, config, json_object_get(config, "text_config")};
  for (int i = 0; i < COUNT_OF(places) * COUNT_OF(keys); i++) {
    json_t *value = json_object_get(places[i / COUNT_OF(keys)], keys[i % COUNT_OF(keys)]);
    if (json_integer_value(value) > 0) {
      return json_integer_value(value);
    }
  }
  return 0;
}

void exported_describe(Session *session, OnnxOptions *translation) {
  const CompileOptions *options = &session->options;
  if (!options->generates && !options->context && !options->tokenizer) {
    return;
  }
  translation->text = options->generates ? ONNX_TEXT_NEEDED : ONNX_TEXT_IF_DECODER;
  Pretrained folder = {session->cleanups,
                       .path = exported_folder(session->context, options->model)};
  translation->own_context = own_context(&folder);
  words_append(session->context, &session->data_files, folder.files);
}
