// Gathers the page's data as the pipeline goes by, and fills in the template.
#include "cli/report/page/page.h"

#include <string.h>

#include "cli/report/dump.h"
#include "cli/report/moves.h"
#include "cli/report/page/describe.h"
#include "cli/report/page/packed.h"
#include "cli/report/page/profile.h"
#include "codegen/toolchain/output.h"
#include "compiler/emit.h"
#include "support/embedded.h"

extern const EmbeddedFile page_files[];

struct Page {
  Session *session;
  Output output;
  Profiles profiles;
  Text data; // One JSON object, to which each pass adds its dump.
  SnugJson json;
  const char *latest_dump;
};

static void close_stream(void *stream) {
  fclose(stream);
}

// A pass that changed nothing has no text.
static void add_pass(Page *page, const char *name, const char *description, Module *module,
                     const Program *program) {
  const char *dump = dump_as_text(module, program);
  bool has_changed = strcmp(dump, page->latest_dump) != 0;
  page->latest_dump = dump;
  snug_json_open(&page->json, NULL, "{");
  snug_json_string(&page->json, "name", name);
  snug_json_string(&page->json, "description", description);
  snug_json_bool(&page->json, "is_lowered", program != NULL);
  write_packed_text(&page->json, "text", module->context, has_changed ? dump : NULL);
  snug_json_close(&page->json, "}");
}

static void observe(void *page, const Pass *pass, Module *module, const Program *program) {
  add_pass(page, pass->name, pass->description, module, program);
}

Page *page_begin(Session *session, const char *path, Strings profiles) {
  Context *context = session->context;
  Page *page = NEW(context, Page);
  Strings inputs = session_protected_files(session);
  FOR_EACH (profile, profiles) {
    profiles_read(session->cleanups, &page->profiles, profile);
    PUSH(context, inputs, profile);
  }
  claim_output(claims_new(session->cleanups, inputs), "--html", path);
  page->session = session;
  page->output = output_begin(session->cleanups, path, false);
  page->data = text_new(context);
  page->json = (SnugJson){text_stream(&page->data), .is_lossy = true, .is_compact = true};
  cleanups_add(session->cleanups, close_stream, page->json.stream);
  snug_json_open(&page->json, NULL, "{");
  snug_json_open(&page->json, "passes", "[");
  page->latest_dump = "";
  add_pass(page, "source", "the graph that the front end made", session->model.module, NULL);
  session->pipeline.observe = observe;
  session->pipeline.observer_data = page;
  return page;
}

// Escapes every `<`, so that no name can close the <script> element that holds the data. In JSON
// that character occurs only within strings.
static void append_json(Text *text, const char *json) {
  for (const char *less = NULL; (less = strchr(json, '<')); json = less + 1) {
    text_append_bytes(text, json, (size_t)(less - json));
    text_append(text, "\\u003c");
  }
  text_append(text, json);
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
static void fill_template(Text *text, const char *data) {
  Context *context = text->context;
  const char *rest = page_file(context, "page.html");
  for (const char *mark = strstr(rest, "{{"); mark; mark = strstr(rest, "{{")) {
    text_append_bytes(text, rest, (size_t)(mark - rest));
    const char *name = mark + strlen("{{");
    name = string_format(context, "%.*s", (int)strcspn(name, "}"), name);
    if (strcmp(name, "data") != 0) {
      text_append(text, page_file(context, name));
    } else {
      append_json(text, data);
    }
    rest = mark + strlen("{{}}") + strlen(name);
  }
  text_append(text, rest);
}

static const char *options_text(const Session *session) {
  Text text = text_new(session->context);
  FOR_EACH (word, session->options.recipe) {
    text_format(&text, "%s%s", word_at > 0 ? " " : "", word);
  }
  return text_string(&text);
}

void page_finish(Page *page, PipelineResult result, SummaryWriter *write_summary) {
  const Session *session = page->session;
  Context *context = session->context;
  EmitOptions options = {.name = model_prefix(context, path_stem(context, session->options.model))};
  CodeListing listing = emit_listing(result.program, &options);
  profiles_check(page->profiles, result.program, &listing);

  SnugJson *json = &page->json;
  snug_json_close(json, "]");
  snug_json_open(json, "summary", "{");
  write_summary(json, result);
  snug_json_close(json, "}");
  snug_json_string(json, "version", SNUG_VERSION);
  snug_json_string(json, "model", session->options.model);
  snug_json_string(json, "options", options_text(session));
  if (session->pipeline.has_budget) {
    snug_json_integer(json, "budget_bytes", session->pipeline.budget_bytes);
  } else {
    snug_json_string(json, "budget_bytes", NULL);
  }
  write_sweep(json, "stops", result.stops);
  write_profiles(json, page->profiles);
  describe_program(json, result.program, &listing);
  snug_json_close(json, "}");

  Text text = text_new(context);
  fill_template(&text, text_string(&page->data));
  file_write(context, page->output.draft, text.bytes, text.length);
  output_finish(&page->output);
}
