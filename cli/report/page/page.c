// Gathers the page's data as the pipeline goes by, and fills in the template.
#include "cli/report/page/page.h"

#include <string.h>

#include "cli/json_text.h"
#include "cli/report/dump.h"
#include "cli/report/moves.h"
#include "cli/report/page/describe.h"
#include "cli/report/page/packed.h"
#include "cli/report/page/profile.h"
#include "codegen/toolchain/output.h"
#include "support/embedded.h"

extern const EmbeddedFile page_files[];

struct Page {
  Session *session;
  Output output;
  Profiles profiles;
  json_t *data;
  const char *latest_dump;
};

static void release_json(void *json) {
  json_decref(json);
}

// A pass that changed nothing has no text.
static void add_pass(Page *page, const char *name, const char *description, Module *module,
                     const Program *program) {
  const char *dump = dump_as_text(module, program);
  bool has_changed = strcmp(dump, page->latest_dump) != 0;
  page->latest_dump = dump;
  json_array_append_new(json_object_get(page->data, "passes"),
                        json_pack("{ss ss sb so}", "name", name, "description", description,
                                  "is_lowered", program != NULL, "text",
                                  has_changed ? packed_text(module->context, dump) : json_null()));
}

static void observe(void *page, const Pass *pass, Module *module, const Program *program) {
  add_pass(page, pass->name, pass->description, module, program);
}

Page *page_begin(Session *session) {
  Context *context = session->context;
  Page *page = NEW(context, Page);
  FOR_EACH (path, session->arguments.profiles) {
    profiles_read(session->cleanups, &page->profiles, path);
  }
  claim_output(session_claims(session), "--html", session->arguments.html);
  page->session = session;
  page->output = output_begin(session->cleanups, session->arguments.html, false);
  page->data = json_pack("{s[]}", "passes");
  cleanups_add(session->cleanups, release_json, page->data);
  page->latest_dump = "";
  add_pass(page, "source", "the graph that the front end made", session->model.module, NULL);
  session->pipeline.observe = observe;
  session->pipeline.observer_data = page;
  return page;
}

// In JSON a `<` can only be within a string. Without any, no name can end the script that holds it.
static int append_json(const char *bytes, size_t length, void *text) {
  const char *end = bytes + length;
  for (const char *less = NULL; (less = memchr(bytes, '<', (size_t)(end - bytes)));) {
    text_append_bytes(text, bytes, (size_t)(less - bytes));
    text_append(text, "\\u003c");
    bytes = less + 1;
  }
  text_append_bytes(text, bytes, (size_t)(end - bytes));
  return 0;
}

static const char *page_file(Context *context, const char *name) {
  for (const EmbeddedFile *file = page_files; file->path; file++) {
    if (strcmp(file->path, name) == 0) {
      return file->text;
    }
  }
  fail_internal(context, "the page has no file '%s'", name);
}

// In the template, {{data}} stands for the JSON, and any other {{name}} for that file.
static void fill_template(Text *text, const json_t *data) {
  enum { DIGITS = 6 };
  Context *context = text->context;
  const char *rest = page_file(context, "page.html");
  for (const char *mark = strstr(rest, "{{"); mark; mark = strstr(rest, "{{")) {
    text_append_bytes(text, rest, (size_t)(mark - rest));
    const char *name = mark + strlen("{{");
    name = string_format(context, "%.*s", (int)strcspn(name, "}"), name);
    if (strcmp(name, "data") != 0) {
      text_append(text, page_file(context, name));
    } else if (json_dump_callback(data, append_json, text,
                                  JSON_COMPACT | JSON_REAL_PRECISION(DIGITS)) != 0) {
      fail_internal(context, "the page's data cannot be written");
    }
    rest = mark + strlen("{{}}") + strlen(name);
  }
  text_append(text, rest);
}

static const char *options_text(const Session *session) {
  Text text = text_new(session->context);
  FOR_EACH (word, session->arguments.recipe) {
    text_format(&text, "%s%s", word_at > 0 ? " " : "", word);
  }
  return text_string(&text);
}

void page_finish(Page *page, PipelineResult result, json_t *summary) {
  const Session *session = page->session;
  Context *context = session->context;
  json_t *data = page->data;
  json_object_set_new(data, "summary", summary);
  EmitOptions options = {.name =
                             model_prefix(context, path_stem(context, session->arguments.model))};
  Listing listing = emit_listing(result.program, &options);
  profiles_check(page->profiles, result.program, &listing);

  json_object_set_new(data, "version", json_string(SNUG_VERSION));
  json_object_set_new(data, "model", json_text(session->arguments.model));
  json_object_set_new(data, "options", json_text(options_text(session)));
  json_object_set_new(data, "budget_bytes",
                      session->pipeline.has_budget ? json_integer(session->pipeline.budget_bytes)
                                                   : json_null());
  json_object_set_new(data, "stops", sweep_as_json(result.stops));
  json_object_set_new(data, "profiles", profiles_as_json(page->profiles));
  describe_program(data, result.program, &listing);

  Text text = text_new(context);
  fill_template(&text, data);
  file_write(context, page->output.draft, text.bytes, text.length);
  output_finish(&page->output);
}
