// `snug plan`: the memory plan, as tables, as JSON or as a page.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/report/chart.h"
#include "cli/report/exchanges.h"
#include "cli/report/moves.h"
#include "cli/report/page/page.h"
#include "compiler/largest.h"
#include "compiler/memory.h"
#include "compiler/notes.h"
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
  if (plan->text_bytes > 0) {
    print_row(context, "tokenizer and text", plan->text_bytes, "");
  }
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
         session->options.model, is_cuda ? "cuda" : program->target.cpu);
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

static void write_buffers(SnugJson *json, const char *key, const Program *program,
                          Buffers buffers) {
  Context *context = program->module->context;
  snug_json_open(json, key, "[\n");
  for (int i = 0; i < buffers.count && i < ROWS_IN_JSON; i++) {
    const Buffer *buffer = buffers.items[i];
    snug_json_open(json, NULL, "{\n");
    snug_json_string(json, "name", buffer->name);
    snug_json_string(json, "space", buffer_role(buffer));
    snug_json_string(json, "type", type_text(context, buffer->type));
    snug_json_integer(json, "bytes", buffer->bytes);
    snug_json_string(json, "place", location_text(context, buffer_origin(program, buffer)));
    snug_json_close(json, "}");
  }
  snug_json_close(json, "]");
}

// Adds its members to the open object.
static void write_summary(SnugJson *json, PipelineResult result) {
  const Program *program = result.program;
  const MemoryPlan *plan = &program->plan;
  snug_json_integer(json, "total_bytes", plan->total_bytes);
  snug_json_integer(json, "weight_bytes", plan->weight_bytes);
  snug_json_integer(json, "state_bytes", plan->state_bytes);
  snug_json_integer(json, "port_bytes", plan->port_bytes);
  snug_json_integer(json, "text_bytes", plan->text_bytes);
  snug_json_integer(json, "arena_bytes", plan->arena_bytes);
  snug_json_integer(json, "thread_bytes", plan->thread_bytes);
  snug_json_integer(json, "max_threads", program->target.max_threads);
  snug_json_integer(json, "lower_bound_bytes", plan->lower_bound_bytes);
  snug_json_integer(json, "naive_bytes", plan->naive_bytes);
  snug_json_integer(json, "kernels", plan->kernel_count);
  snug_json_integer(json, "offloaded_bytes", plan->offloaded_bytes);
  snug_json_string(json, "target", program->target.kind == TARGET_CUDA ? "cuda" : "cpu");
  snug_json_string(json, "cpu", program->target.cpu);
  snug_json_bool(json, "fits", result.fits);
  if (!result.fits) {
    snug_json_integer(json, "smallest_budget_bytes", plan->total_bytes);
  }
  snug_json_real(json, "estimated_seconds", plan->seconds);
  if (result.stops.count > 0) {
    snug_json_real(json, "estimated_slowdown", result.slowdown);
  }
  if (!result.fits || result.slowdown > MOST_QUICK_SLOWDOWN) {
    snug_json_integer(json, "quick_budget_bytes", result.quick_budget_bytes);
  }
  write_buffers(json, "peak_buffers", program, working_buffers(program));
  write_buffers(json, "weights", program, persistent_buffers(program));
  write_moves(json, program);
  write_exchanges(json, program);
}

// No plan meets a budget of 0, so the search goes through them all.
static void show_sweep(Session *session, const SnugArguments *arguments) {
  if (session->options.budget || arguments->largest) {
    fail_with(session->context, STATUS_BAD_USAGE, "--sweep tries every budget, so it takes no %s",
              session->options.budget ? "--memory-budget" : "--largest");
  }
  if (arguments->html) {
    fail_with(session->context, STATUS_BAD_USAGE,
              "--sweep makes many plans, so it takes no --html");
  }
  session_load(session, LOAD_TO_PLAN);
  session->pipeline.has_budget = session->pipeline.lists_every_stop = true;
  PipelineResult result = pipeline_run(session->model.module, &session->pipeline);
  if (arguments->json) {
    SnugJson json = {stdout, .is_lossy = true};
    snug_json_open(&json, NULL, "{\n");
    write_sweep(&json, "sweep", result.stops);
    snug_json_integer(&json, "smallest_budget_bytes", result.program->plan.total_bytes);
    snug_json_close(&json, "}\n");
  } else {
    print_sweep(session->context, result.stops);
  }
}

static void show_plan(Session *session, const SnugArguments *arguments) {
  LargestBound largest = {0};
  if (arguments->largest) {
    largest = session_load_largest(session, arguments->largest);
  } else {
    session_load(session, LOAD_TO_PLAN);
    session_fit_context(session);
  }
  Page *page = arguments->html ? page_begin(session, arguments->html, arguments->profiles) : NULL;
  PipelineResult result = pipeline_run(session->model.module, &session->pipeline);
  if (result.fits) {
    context_note(session->context, "%s", notes_for_plan(session, &result));
  }
  if (page) {
    page_finish(page, result, write_summary);
  }
  bool has_largest = arguments->largest && result.fits;
  if (arguments->json) {
    SnugJson json = {stdout, .is_lossy = true};
    snug_json_open(&json, NULL, "{\n");
    write_summary(&json, result);
    if (has_largest) {
      snug_json_integer(&json, "largest_bound", largest.bound);
    }
    snug_json_close(&json, "}\n");
  } else {
    if (has_largest) {
      printf("The largest bound is %s <= %" PRId64 ": %s allows no more.\n\n", arguments->largest,
             largest.bound, largest.limit);
    }
    print_tables(session, result);
  }
  if (!result.fits) {
    fail_over_budget(&result, session->pipeline.budget_bytes);
  }
}

void command_plan(Session *session, const SnugArguments *arguments) {
  if (arguments->profiles.count > 0 && !arguments->html) {
    fail_with(session->context, STATUS_BAD_USAGE, "--profile needs --html, which shows its times");
  }
  (arguments->sweep ? show_sweep : show_plan)(session, arguments);
}
