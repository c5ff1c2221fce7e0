// Writes a request for render.py, runs that, and reads its result.
#include "compiler/text/jinja.h"

#include <string.h>

#include "codegen/toolchain/files.h"
#include "frontend/syntax/parse.h"
#include "io/json.h"
#include "support/embedded.h"

extern const EmbeddedFile jinja_files[];

// Friday, 23 November 2029.
const struct tm jinja_day = {
    .tm_year = 129, .tm_mon = 10, .tm_mday = 23, .tm_wday = 5, .tm_yday = 326};

// A list of templates has names, and the others are for tools.
static const char *default_template(json_t *value) {
  for (size_t i = 0; i < json_array_size(value); i++) {
    const char *name = json_string_value(json_object_get(json_array_get(value, i), "name"));
    if (name && strcmp(name, "default") == 0) {
      return json_string_value(json_object_get(json_array_get(value, i), "template"));
    }
  }
  return json_string_value(value);
}

const char *jinja_find_template(TextBuilder *builder) {
  static const char *const files[] = {"tokenizer_config.json", "chat_template.json"};
  Context *context = builder->context;
  Pretrained *homes[] = {builder->tokenizer_home, builder->model};
  const char *found = json_string_value(json_object_get(builder->gguf, "tokenizer.chat_template"));
  for (int home = 0; home < COUNT_OF(homes) && !found; home++) {
    const char *path = path_join(context, homes[home]->path, "chat_template.jinja");
    if (path_is_file(path)) {
      PUSH(context, homes[home]->files, path);
      return source_read(context, path, NULL)->text;
    }
    for (int i = 0; i < COUNT_OF(files) && !found; i++) {
      found = default_template(
          json_object_get(pretrained_json(homes[home], files[i]), "chat_template"));
    }
  }
  return found;
}

static void write_sample(SnugJson *json, const ChatSample *sample) {
  snug_json_open(json, NULL, "{");
  snug_json_bool(json, "marks_dates", sample->marks_dates);
  snug_json_open(json, "messages", "[");
  FOR_EACH (message, sample->messages) {
    snug_json_open(json, NULL, "{");
    snug_json_string(json, "role", snug_chat_role_names[message.role]);
    snug_json_bytes(json, "content", message.content.bytes, message.content.length);
    snug_json_close(json, "}");
  }
  snug_json_close(json, "]");
  snug_json_close(json, "}");
}

static Text request_for(TextBuilder *builder, const char *template, ChatSamples samples) {
  static const char *const roles[] = {"bos", "eos", "unk", "pad", "sep"};
  const char *tokens[COUNT_OF(roles)];
  for (int i = 0; i < COUNT_OF(roles); i++) {
    tokens[i] = text_special_token(builder, roles[i]);
  }
  Text text = text_new(builder->context);
  SnugJson *json = &(SnugJson){text_stream(&text), .is_lossy = true};
  snug_json_open(json, NULL, "{");
  snug_json_string(json, "template", template);
  snug_json_string(json, "date_mark", SNUG_CHAT_DATE);
  fprintf(snug_json_value(json, "date"), "[%d, %d, %d]", 1900 + jinja_day.tm_year,
          1 + jinja_day.tm_mon, jinja_day.tm_mday);
  snug_json_open(json, "tokens", "{");
  for (int i = 0; i < COUNT_OF(roles); i++) {
    if (tokens[i]) {
      snug_json_string(json, string_format(builder->context, "%s_token", roles[i]), tokens[i]);
    }
  }
  snug_json_close(json, "}");
  snug_json_open(json, "samples", "[");
  FOR_EACH (sample, samples) {
    write_sample(json, sample);
  }
  snug_json_close(json, "]");
  snug_json_close(json, "}");
  fclose(json->stream);
  return text;
}

// A compiler that pip has put in a virtual environment takes that one's, active or not.
static const char *python_command(Context *context) {
  const char *named = getenv("SNUG_PYTHON");
  if (named && *named) {
    return named;
  }
  const char *self = path_resolve(context, "/proc/self/exe");
  const char *folder = self ? path_folder(context, self) : NULL;
  return folder && path_is_file(path_join(context, folder, "../pyvenv.cfg"))
             ? path_join(context, folder, "python3")
             : "python3";
}

// The script lies in the cache, so that Python imports nothing from a downloaded folder.
static void run_python(Cache *cache, Text request, const char *result_path) {
  Context *context = cache->context;
  const char *words[] = {python_command(context), cache_draft(cache, "render.py"),
                         cache_draft(cache, "request.json"), cache_draft(cache, "result.json")};
  file_write(context, words[1], jinja_files[0].text, jinja_files[0].length);
  file_write(context, words[2], request.bytes, request.length);
  Job job = {.words = {words, COUNT_OF(words), 0}};
  if (!jobs_run(cache, &job, 1)) {
    cache_store(cache, words[3], result_path);
  } else if (job.start_error) {
    fail_with(context, STATUS_BAD_INPUT,
              "its chat template takes Python with jinja2 to compile, but '%s' cannot be run: %s",
              words[0], strerror(job.start_error));
  } else {
    size_t length = strlen(job.output);
    fail_with(context, STATUS_BAD_INPUT, "its chat template cannot be rendered: %.*s",
              (int)length - (length > 0), job.output);
  }
}

void jinja_render(TextBuilder *builder, const char *template, ChatSamples samples) {
  Context *context = builder->context;
  Cache *cache = session_cache(builder->session);
  Text request = request_for(builder, template, samples);
  Digest key = {0};
  digest_string(&key, jinja_files[0].text);
  digest_bytes(&key, request.bytes, request.length);
  const char *path = cache_path(cache, "chat", key, ".json");
  if (!cache_has(path)) {
    run_python(cache, request, path);
  }
  json_t *results = json_loads(source_read(context, path, NULL)->text, 0, NULL);
  FOR_EACH (sample, samples) {
    json_t *result = json_array_get(results, (size_t)sample_at);
    const char *text = json_string_value(json_object_get(result, "text"));
    const char *error = json_string_value(json_object_get(result, "error"));
    sample->text = text ? string_format(context, "%s", text) : NULL;
    sample->error = text ? NULL : string_format(context, "%s", error ? error : "it is not text");
  }
  json_decref(results);
}
