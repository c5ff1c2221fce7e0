// Writes a model's public interface: a function for each entry, with typed arguments.
#include <inttypes.h>

#include "codegen/c/emitter.h"

enum { MOST_PARAMETERS = 127 }; // All that C promises.

// The parts of one entry's function.
typedef struct Signature {
  Context *context;
  Map taken;
  Text parameters;
  Text comment;
  Text lists[3]; // The initialisers of the sizes, the inputs and the outputs.
} Signature;

static const char *add_parameter(Signature *signature, const char *type, const char *source_name,
                                 Text *list) {
  const char *name = c_fresh_name(signature->context, &signature->taken, source_name);
  text_format(&signature->parameters, ", %s%s", type, name);
  if (list) {
    text_format(list, "%s%s", list->length ? ", " : "", name);
  }
  return name;
}

static void add_tensor(Signature *signature, const Buffer *buffer) {
  Context *context = signature->context;
  bool is_input = buffer->space == SPACE_INPUT;
  const char *type = string_format(context, "%s%s *", is_input ? "const " : "",
                                   c_element_type(buffer->type.element));
  const char *name =
      add_parameter(signature, type, buffer->name, &signature->lists[is_input ? 1 : 2]);
  text_format(&signature->comment, "//   %-6s %s: %s, at most %" PRId64 " bytes\n",
              is_input ? "input" : "output", name,
              c_comment(context, type_text(context, buffer->type)), buffer->bytes);
}

static bool has_derived_axis(Shape shape) {
  for (int i = 0; i < shape.rank; i++) {
    if (dim_mentions_kind(shape.dims[i], SYMBOL_DERIVED)) {
      return true;
    }
  }
  return false;
}

static const char *array_of(Context *context, const char *type, Text *items) {
  return items->length ? string_format(context, "(%s[]){%s}", type, text_string(items)) : "0";
}

static void write_entry(Emitter *emitter, Code *header, Code *code, int number, const char *name) {
  Context *context = emitter->context;
  const Routine *routine = emitter->program->routines.items[number];
  Text empty = text_new(context);
  Signature signature = {context, {0}, empty, empty, {empty, empty, empty}};
  c_fresh_name(context, &signature.taken, "context");
  FOR_EACH (size, routine->function->sizes) {
    text_format(&signature.comment, "//   size   %s: from %" PRId64 " to %" PRId64 "\n",
                add_parameter(&signature, "int64_t ", size->name, &signature.lists[0]), size->low,
                size->high);
  }
  bool reports_shapes = false;
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == SPACE_INPUT || buffer->space == SPACE_OUTPUT) {
      add_tensor(&signature, buffer);
      reports_shapes |= has_derived_axis(buffer->type.shape);
    }
  }
  const char *shapes =
      reports_shapes ? add_parameter(&signature, "int64_t *", "output_shapes", NULL) : "0";
  if (reports_shapes) {
    text_format(&signature.comment,
                "//   output %s: the axes of each output in turn; may be null\n", shapes);
  }
  if (signature.taken.count > MOST_PARAMETERS) {
    code_line(header,
              "\n// The entry %s has too many arguments for a function: it is number %d for "
              "snug_call.\n%s",
              c_comment(context, routine->function->name), number, text_string(&signature.comment));
    return;
  }
  const char *head = string_format(context, "SnugStatus %s(SnugContext *context%s)", name,
                                   text_string(&signature.parameters));
  code_line(header, "\n// The entry %s.\n%s%s;", c_comment(context, routine->function->name),
            text_string(&signature.comment), head);
  code_line(code, "\n%s {", head);
  code_line(code, "return snug_call(context, %d, %s,", number,
            array_of(context, "const int64_t", &signature.lists[0]));
  code_line(code, "                 %s, %s, %s);",
            array_of(context, "const void *const", &signature.lists[1]),
            array_of(context, "void *const", &signature.lists[2]), shapes);
  code_line(code, "}");
}

static void write_entries(Emitter *emitter, Code *header, Code *code) {
  Context *context = emitter->context;
  const char *prefix = emitter->options->name;
  Map taken = {0};
  static const char *const own[] = {"model",  "constants",  "create",
                                    "images", "text_block", "tokenizer_tables"};
  for (int i = 0; i < COUNT_OF(own); i++) {
    c_fresh_name(context, &taken, string_format(context, "%s_%s", prefix, own[i]));
  }
  FOR_EACH (kernel, emitter->kernels) {
    c_fresh_name(context, &taken, kernel->name);
  }
  for (int i = 0; i < emitter->program->routines.count; i++) {
    c_fresh_name(context, &taken, string_format(context, "%s_routine_%d", prefix, i));
  }
  FOR_EACH (routine, emitter->program->routines) {
    if (routine->function->kind == FUNCTION_ENTRY) {
      const char *name = string_format(context, "%s_%s", prefix, routine->function->name);
      write_entry(emitter, header, code, routine_at, c_fresh_name(context, &taken, name));
    }
  }
}

static void write_tokenizer(const EmitOptions *options, Code *header, Code *code) {
  const char *name = options->name;
  code_line(header, "\n// For snug_tokenizer_open.\nconst void *%s_tokenizer_tables(void);", name);
  code_line(code, "\nconst void *%s_tokenizer_tables(void) {", name);
  code_line(code, "return (const char *)%s_model.text + %" PRId64 ";", name,
            options->tokenizer_offset);
  code_line(code, "}");
}

void emit_api(Emitter *emitter, Code *header, Code *code) {
  Context *context = emitter->context;
  const Program *program = emitter->program;
  const MemoryPlan *plan = &program->plan;
  const char *name = emitter->options->name;
  bool has_tokenizer = emitter->options->tokenizer_offset > 0;
  const char *macro = c_upper_case(context, name);
  const char *create = string_format(context,
                                     "SnugStatus %s_create(const SnugOptions *options, SnugContext "
                                     "**context,\n    char error[SNUG_ERROR_BYTES])",
                                     name);
  text_format(
      &header->text,
      "// The model %s, compiled by Snug.\n"
      "#ifndef SNUG_MODEL_%s_H\n#define SNUG_MODEL_%s_H\n\n"
      "#include \"runtime/core/snug.h\"\n%s\n"
      "// Everything that the model holds at its bounds, inputs and outputs included.\n"
      "#define %s_TOTAL_BYTES INT64_C(%" PRId64 ")\n\n"
      "// What one context takes, or must be given as SnugOptions.memory.\n"
      "#define %s_CONTEXT_BYTES INT64_C(%" PRId64 ")\n\n"
      "#ifdef __cplusplus\nextern \"C\" {\n#endif\n"
      "#pragma GCC visibility push(default)\n\n"
      "extern const SnugModel %s_model;\n\n"
      "// `options` and `error` may be null. End the context with snug_destroy.\n%s;\n",
      name, macro, macro, has_tokenizer ? "#include \"runner/tokenizer/tokenizer.h\"\n" : "", macro,
      plan->total_bytes, macro,
      plan->total_bytes - plan->weight_bytes - plan->port_bytes - plan->text_bytes, name, create);
  code_line(code, "\n%s {", create);
  code_line(code, "return snug_create(&%s_model, options, context, error);", name);
  code_line(code, "}");
  if (has_tokenizer) {
    write_tokenizer(emitter->options, header, code);
  }
  write_entries(emitter, header, code);
  text_append(&header->text,
              "\n#pragma GCC visibility pop\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
