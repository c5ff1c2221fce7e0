// `snug plan`: the memory plan, as tables, as JSON or as a page.
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/idle.h"
#include "cli/json_text.h"
#include "cli/largest.h"
#include "cli/report/chart.h"
#include "cli/report/exchanges.h"
#include "cli/report/memory.h"
#include "cli/report/moves.h"
#include "cli/report/page/page.h"
#include "support/sizes.h"

enum { ROWS_IN_TEXT = 10, ROWS_IN_JSON = 100 };

static void print_row(Context *context, const char *label, int64_t bytes, const char *remark) {
  printf("  %-20s%12s%s%s\n", label, string_of_bytes(context, bytes), *remark ? "   " : "", remark);
}

static void print_summary(Context *context, const Program *program) {
  const MemoryPlan *plan = &program->plan;
  int threads = program->target.max_threads;
  print_row(context, "weights", plan->weight_bytes, "");
  print_row(context, "state", plan->state_bytes, "");
  print_row(context, "inputs and outputs", plan->port_bytes, "");
  print_row(
      context, "arena", plan->arena_bytes,
      string_format(context, "lower bound %s", string_of_bytes(context, plan->lower_bound_bytes)));
  if (program->target.kind == TARGET_CPU) {
    print_row(
        context, "threads' scratch", size_multiply(plan->thread_bytes, threads),
        string_format(context, "%d x %s", threads, string_of_bytes(context, plan->thread_bytes)));
  }
  print_row(context, "total", plan->total_bytes,
            string_format(context, "%" PRId64 " bytes", plan->total_bytes));
  printf("\n");
  if (plan->offloaded_bytes > 0) {
    print_row(context, "offloaded", plan->offloaded_bytes,
              program->target.kind == TARGET_CPU ? "in files" : "in pinned host memory");
  }
  print_row(context, "naive", plan->naive_bytes, "with a buffer for each operation of the source");
  printf("  %-20s%12d\n", "kernels", plan->kernel_count);
  printf("  %-20s%12s   for a call of the slowest entry\n", "estimated time",
         string_of_seconds(context, plan->seconds));
}

static void print_buffers(const Program *program, const char *heading, Buffers buffers) {
  Context *context = program->module->context;
  int shown = (int)size_min(buffers.count, ROWS_IN_TEXT);
  if (shown > 0) {
    printf("\n%s\n", heading);
  }
  int64_t width = 0;
  for (int i = 0; i < shown; i++) {
    width = size_max(width, (int64_t)strlen(buffer_label(context, buffers.items[i])));
  }
  int64_t rest = 0;
  for (int i = 0; i < buffers.count; i++) {
    const Buffer *buffer = buffers.items[i];
    if (i < shown) {
      printf("%12s  %-8s%-*s  %s\n", string_of_bytes(context, buffer->bytes), buffer_role(buffer),
             (int)width, buffer_label(context, buffer),
             location_text(context, buffer_origin(program, buffer)));
    } else {
      rest = size_add(rest, buffer->bytes);
    }
  }
  if (buffers.count > shown) {
    printf("%12s  in %d more\n", string_of_bytes(context, rest), buffers.count - shown);
  }
}

static void print_tables(const Session *session, PipelineResult result) {
  Context *context = session->context;
  const Program *program = result.program;
  bool is_cuda = program->target.kind == TARGET_CUDA;
  printf("%s plan of %s for %s, at its bounds\n", is_cuda ? "Device memory" : "Memory",
         session->arguments.model, is_cuda ? "cuda" : program->target.cpu);
  print_summary(context, program);
  if (is_cuda) {
    printf("\nBeside the total lie host memory, and what the driver and cuBLAS keep on the device "
           "for\nthemselves. 'snug bench' measures both.\n");
  }
  print_chart(program);
  print_buffers(program, "Largest buffers at the peak", working_buffers(program));
  print_buffers(program, "Weights and state", persistent_buffers(program));
  print_moves(program, ROWS_IN_TEXT);
  print_exchanges(program, ROWS_IN_TEXT);
  if (!result.fits) {
    printf("\nsmallest_budget_bytes: %" PRId64 "\n", program->plan.total_bytes);
  }
}

static json_t *buffers_as_json(const Program *program, Buffers buffers) {
  Context *context = program->module->context;
  json_t *list = json_array();
  for (int i = 0; i < buffers.count && i < ROWS_IN_JSON; i++) {
    const Buffer *buffer = buffers.items[i];
    json_t *item = json_object();
    json_object_set_new(item, "name", json_text(buffer->name));
    json_object_set_new(item, "space", json_string(buffer_role(buffer)));
    json_object_set_new(item, "type", json_text(type_text(context, buffer->type)));
    json_object_set_new(item, "bytes", json_integer(buffer->bytes));
    json_object_set_new(item, "place",
                        json_text(location_text(context, buffer_origin(program, buffer))));
    json_array_append_new(list, item);
  }
  return list;
}

static json_t *plan_as_json(PipelineResult result) {
  const Program *program = result.program;
  const MemoryPlan *plan = &program->plan;
  const struct {
    const char *key;
    int64_t value;
  } numbers[] = {
      {"total_bytes", plan->total_bytes},           {"weight_bytes", plan->weight_bytes},
      {"state_bytes", plan->state_bytes},           {"port_bytes", plan->port_bytes},
      {"arena_bytes", plan->arena_bytes},           {"thread_bytes", plan->thread_bytes},
      {"max_threads", program->target.max_threads}, {"lower_bound_bytes", plan->lower_bound_bytes},
      {"naive_bytes", plan->naive_bytes},           {"kernels", plan->kernel_count},
      {"offloaded_bytes", plan->offloaded_bytes},
  };
  json_t *object = json_object();
  for (int i = 0; i < COUNT_OF(numbers); i++) {
    json_object_set_new(object, numbers[i].key, json_integer(numbers[i].value));
  }
  bool is_cuda = program->target.kind == TARGET_CUDA;
  json_object_set_new(object, "target", json_string(is_cuda ? "cuda" : "cpu"));
  json_object_set_new(object, "cpu", json_string(program->target.cpu));
  json_object_set_new(object, "fits", json_boolean(result.fits));
  if (!result.fits) {
    json_object_set_new(object, "smallest_budget_bytes", json_integer(plan->total_bytes));
  }
  json_object_set_new(object, "estimated_seconds", json_real(plan->seconds));
  json_object_set_new(object, "peak_buffers", buffers_as_json(program, working_buffers(program)));
  json_object_set_new(object, "weights", buffers_as_json(program, persistent_buffers(program)));
  json_object_set_new(object, "moves", moves_as_json(program));
  json_object_set_new(object, "exchanges", exchanges_as_json(program));
  return object;
}

static void print_json(json_t *object) {
  enum { DIGITS = 6 };
  json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(DIGITS));
  printf("\n");
  json_decref(object);
}

// No plan meets a budget of 0, so the search goes through them all.
static void show_sweep(Session *session) {
  if (session->arguments.budget || session->arguments.largest) {
    fail_with(session->context, STATUS_BAD_USAGE, "--sweep tries every budget, so it takes no %s",
              session->arguments.budget ? "--memory-budget" : "--largest");
  }
  if (session->arguments.html) {
    fail_with(session->context, STATUS_BAD_USAGE,
              "--sweep makes many plans, so it takes no --html");
  }
  session_load(session, false);
  session->pipeline.has_budget = true;
  PipelineResult result = pipeline_run(session->model.module, &session->pipeline);
  if (session->arguments.json) {
    print_json(json_pack("{so sI}", "sweep", sweep_as_json(result.stops), "smallest_budget_bytes",
                         (json_int_t)result.program->plan.total_bytes));
  } else {
    print_sweep(session->context, result.stops);
  }
}

static void show_plan(Session *session) {
  const Arguments *arguments = &session->arguments;
  Largest largest = {0};
  if (arguments->largest) {
    largest = session_load_largest(session);
  } else {
    session_load(session, false);
  }
  Page *page = arguments->html ? page_begin(session) : NULL;
  PipelineResult result = pipeline_run(session->model.module, &session->pipeline);
  if (result.fits) {
    fputs(idle_for_plan(session, &result), stderr);
  }
  if (page) {
    page_finish(page, result, plan_as_json(result));
  }
  bool has_largest = arguments->largest && result.fits;
  if (arguments->json) {
    json_t *object = plan_as_json(result);
    if (has_largest) {
      json_object_set_new(object, "largest_bound", json_integer(largest.bound));
    }
    print_json(object);
  } else {
    if (has_largest) {
      printf("The largest bound is %s <= %" PRId64 ": %s allows no more.\n\n", arguments->largest,
             largest.bound, largest.limit);
    }
    print_tables(session, result);
  }
  if (!result.fits) {
    fail_over_budget(result.program, session->pipeline.budget_bytes);
  }
}

void command_plan(Session *session) {
  if (session->arguments.profiles.count > 0 && !session->arguments.html) {
    fail_with(session->context, STATUS_BAD_USAGE, "--profile needs --html, which shows its times");
  }
  (session->arguments.sweep ? show_sweep : show_plan)(session);
}
