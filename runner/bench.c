// The `bench` command. It times the first call, warms up, and then times calls one by one. A
// profile comes from further calls, so that its overhead is in none of the other figures.
// On a GPU a call's time is that of its computing, by the device's clock, and the copies of its
// inputs and outputs are timed apart.
#include <inttypes.h>
#include <stdlib.h>

#include "io/inputs.h"
#include "io/json.h"
#include "io/print.h"
#include "io/random.h"
#include "runner/caller.h"
#include "runner/commands.h"
#include "runner/process.h"
#include "runner/profile.h"
#include "runner/ranks.h"
#include "runner/state.h"
#include "runner/status.h"
#include "runtime/core/backend.h"

enum { MOST_SAMPLES = 32768, FEWEST_CALLS = 3 };

// Parts of `--seconds`, spent in addition to it.
static const double warm_up_share = 0.1;
static const double profile_share = 0.5;

// Times of calls, in milliseconds. Of more than MOST_SAMPLES, a uniform sample is kept.
typedef struct Timings {
  double *samples;
  int64_t kept;
  int64_t calls;
  double least;
  double most;
  double total;
  uint64_t random;
} Timings;

// The CPU has only the first.
typedef enum TimedPart { COMPUTE, COPY_IN, COPY_OUT, PART_COUNT } TimedPart;

typedef struct Bench {
  const SnugArguments *arguments;
  SnugCaller caller;
  SnugProfile profile;
  bool is_on_device;
  SnugDeviceInfo device;
  SnugDeviceTimes last; // Of the latest call, on the CPU too.
  Timings timings[PART_COUNT];
  SnugTraffic last_traffic; // Of the latest call,
  SnugTraffic traffic;      // and of all that were recorded.
  double first_milliseconds;
  int64_t calls;
  int64_t restarts;
  SnugIoError *error;
} Bench;

static void record(Timings *timings, double milliseconds) {
  if (timings->calls == 0 || milliseconds < timings->least) {
    timings->least = milliseconds;
  }
  if (milliseconds > timings->most) {
    timings->most = milliseconds;
  }
  timings->total += milliseconds;
  timings->calls++;
  uint64_t slot = timings->kept < MOST_SAMPLES
                      ? (uint64_t)timings->kept++
                      : snug_next_random(&timings->random) % (uint64_t)timings->calls;
  if (slot < MOST_SAMPLES) {
    timings->samples[slot] = milliseconds;
  }
}

static int compare_times(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) -
         (*(const double *)left < *(const double *)right);
}

// Interpolates between the sorted samples, as NumPy does.
static double percentile(const Timings *timings, double percent) {
  double place = percent / 100 * (double)(timings->kept - 1);
  int64_t below = (int64_t)place;
  double low = timings->samples[below];
  double high = timings->samples[below + 1 < timings->kept ? below + 1 : below];
  return low + (place - (double)below) * (high - low);
}

static void add_traffic(SnugTraffic *sum, SnugTraffic term, int64_t sign) {
  sum->fetched_bytes += sign * term.fetched_bytes;
  sum->stored_bytes += sign * term.stored_bytes;
  sum->stalled_nanoseconds += sign * term.stalled_nanoseconds;
}

static SnugTraffic mean_traffic(const Bench *bench) {
  int64_t calls = bench->timings[COMPUTE].calls;
  return (SnugTraffic){bench->traffic.fetched_bytes / calls, bench->traffic.stored_bytes / calls,
                       bench->traffic.stalled_nanoseconds / calls};
}

static bool time_call(Bench *bench) {
  SnugTraffic before = snug_traffic(bench->caller.context);
  double start = snug_now_seconds();
  bool ok = snug_caller_call(&bench->caller, bench->error);
  if (!bench->is_on_device) {
    bench->last.compute_ms = 1e3 * (snug_now_seconds() - start);
  }
  bench->last_traffic = snug_traffic(bench->caller.context);
  add_traffic(&bench->last_traffic, before, -1);
  bench->calls += ok;
  return ok;
}

static void record_call(Bench *bench) {
  record(&bench->timings[COMPUTE], bench->last.compute_ms);
  add_traffic(&bench->traffic, bench->last_traffic, 1);
  if (bench->is_on_device) {
    record(&bench->timings[COPY_IN], bench->last.copy_in_ms);
    record(&bench->timings[COPY_OUT], bench->last.copy_out_ms);
  }
}

// An entry can use its state up, as a decoder does when its cache is full. It then starts afresh.
static bool restart(Bench *bench) {
  const SnugCaller *caller = &bench->caller;
  const char *load = bench->arguments->load;
  bench->restarts++;
  return caller->entry->writes_state && !caller->has_peers &&
         bench->error->status == SNUG_BAD_DATA && snug_reset(caller->context) == SNUG_OK &&
         (load == NULL ||
          snug_load_state(caller->model, caller->context, load, false, bench->error));
}

static bool has_time(const Bench *bench, double end) {
  return snug_most_of_ranks(bench->caller.model, snug_now_seconds() < end) != 0;
}

static bool call_for(Bench *bench, double seconds, int64_t fewest, bool records) {
  double end = snug_now_seconds() + seconds;
  for (int64_t calls = 0; calls < fewest || has_time(bench, end); calls++) {
    if (!time_call(bench) && !(restart(bench) && time_call(bench))) {
      return false;
    }
    if (records) {
      record_call(bench);
    }
  }
  return true;
}

static bool measure_kernels(Bench *bench) {
  if (!snug_profile_init(&bench->profile, bench->caller.model)) {
    return snug_io_no_memory(bench->error);
  }
  int64_t earlier_calls = bench->calls;
  snug_profile(bench->caller.context, bench->profile.costs);
  bool ok = call_for(bench, profile_share * bench->arguments->seconds, 1, false);
  snug_profile(bench->caller.context, NULL);
  snug_profile_rank(&bench->profile, bench->calls - earlier_calls);
  return ok;
}

static bool prepare(Bench *bench) {
  SnugContext *context = bench->caller.context;
  for (int part = 0; part < PART_COUNT; part++) {
    bench->timings[part].samples = calloc(MOST_SAMPLES, sizeof(double));
    if (bench->timings[part].samples == NULL) {
      return snug_io_no_memory(bench->error);
    }
  }
  return !bench->is_on_device ||
         snug_succeeded(snug_time_device(context, &bench->last), snug_error(context), bench->error);
}

static bool measure_calls(Bench *bench) {
  double seconds = bench->arguments->seconds;
  if (!time_call(bench)) {
    bool all_random = bench->caller.entry->input_count > 0 && bench->arguments->inputs.count == 0;
    return all_random && bench->error->status == SNUG_BAD_DATA &&
           snug_io_append(bench->error, " (the inputs were random; give real ones)");
  }
  bench->first_milliseconds = bench->last.compute_ms;
  if (!call_for(bench, warm_up_share * seconds - 1e-3 * bench->first_milliseconds, 0, false) ||
      !call_for(bench, seconds, FEWEST_CALLS, true)) {
    return false;
  }
  for (Timings *timings = bench->timings; timings < bench->timings + PART_COUNT; timings++) {
    qsort(timings->samples, (size_t)timings->kept, sizeof *timings->samples, compare_times);
  }
  return true;
}

static bool measure(Bench *bench) {
  SnugContext *context = bench->caller.context;
  return prepare(bench) && measure_calls(bench) &&
         (!bench->is_on_device || snug_succeeded(snug_device_info(context, &bench->device),
                                                 snug_error(context), bench->error)) &&
         (!bench->arguments->profile || measure_kernels(bench));
}

static void print_bytes(const char *label, int64_t bytes) {
  printf("%-16s%12s\n", label, snug_bytes_text(bytes).text);
}

static void print_time(const char *label, double milliseconds) {
  printf("%-12s%12.*f ms\n", label, milliseconds < 1 ? 6 : 3, milliseconds);
}

static void print_offload(const Bench *bench) {
  SnugTraffic traffic = mean_traffic(bench);
  print_bytes("offloaded", bench->caller.model->plan.offloaded_bytes);
  print_bytes("  fetched a call", traffic.fetched_bytes);
  print_bytes("  stored a call", traffic.stored_bytes);
  print_time("  stalled", 1e-6 * (double)traffic.stalled_nanoseconds);
}

static void print_text(const Bench *bench) {
  const SnugCaller *caller = &bench->caller;
  const Timings *timings = &bench->timings[COMPUTE];
  int threads = snug_thread_count(caller->context);
  printf("%s", caller->entry->name);
  for (int i = 0; i < caller->entry->size_count; i++) {
    printf(", %s = %" PRId64, caller->entry->sizes[i].name, caller->sizes[i]);
  }
  printf(": %" PRId64 " calls on ", timings->calls);
  if (bench->is_on_device) {
    printf("%s\n", bench->device.name);
  } else {
    printf("%d thread%s\n", threads, threads == 1 ? "" : "s");
  }
  print_time("median", percentile(timings, 50));
  print_time("min", timings->least);
  print_time("p90", percentile(timings, 90));
  print_time("p99", percentile(timings, 99));
  print_time("first run", bench->first_milliseconds);
  if (bench->is_on_device) {
    print_time("copy in", percentile(&bench->timings[COPY_IN], 50));
    print_time("copy out", percentile(&bench->timings[COPY_OUT], 50));
  }
  print_bytes("planned memory", caller->model->plan.total_bytes);
  if (bench->is_on_device) {
    print_bytes("device memory", bench->device.allocated_bytes);
    print_bytes("  as measured", bench->device.measured_bytes);
    print_bytes("device overhead", bench->device.overhead_bytes);
  }
  print_bytes("peak resident", snug_peak_resident_bytes());
  if (caller->model->plan.offloaded_bytes > 0) {
    print_offload(bench);
  }
  if (bench->restarts > 0) {
    printf("The state was put back %" PRId64 " times, each after a call failed.\n",
           bench->restarts);
  }
  if (bench->arguments->profile) {
    snug_profile_print_table(&bench->profile, bench->arguments->full);
  }
}

static void write_time(SnugJson *json, const char *key, double milliseconds) {
  fprintf(snug_json_value(json, key), "%.6f", milliseconds);
}

static void write_device(SnugJson *json, const Bench *bench) {
  write_time(json, "copy_in_ms", percentile(&bench->timings[COPY_IN], 50));
  write_time(json, "copy_out_ms", percentile(&bench->timings[COPY_OUT], 50));
  snug_json_string(json, "device", bench->device.name);
  snug_json_integer(json, "device_bytes", bench->device.allocated_bytes);
  snug_json_integer(json, "device_measured_bytes", bench->device.measured_bytes);
  snug_json_integer(json, "device_overhead_bytes", bench->device.overhead_bytes);
}

static void write_offload(SnugJson *json, const Bench *bench) {
  SnugTraffic traffic = mean_traffic(bench);
  snug_json_integer(json, "offloaded_bytes", bench->caller.model->plan.offloaded_bytes);
  snug_json_integer(json, "fetched_bytes", traffic.fetched_bytes);
  snug_json_integer(json, "stored_bytes", traffic.stored_bytes);
  write_time(json, "stalled_ms", 1e-6 * (double)traffic.stalled_nanoseconds);
}

static void print_json(const Bench *bench) {
  const SnugCaller *caller = &bench->caller;
  const Timings *timings = &bench->timings[COMPUTE];
  SnugJson *json = &(SnugJson){.stream = stdout};
  snug_json_open(json, NULL, "{\n");
  snug_json_string(json, "entry", caller->entry->name);
  snug_json_open(json, "dims", "{");
  for (int i = 0; i < caller->entry->size_count; i++) {
    snug_json_integer(json, caller->entry->sizes[i].name, caller->sizes[i]);
  }
  snug_json_close(json, "}");
  snug_json_integer(json, "threads", snug_thread_count(caller->context));
  snug_json_integer(json, "calls", timings->calls);
  snug_json_integer(json, "restarts", bench->restarts);
  write_time(json, "median_ms", percentile(timings, 50));
  write_time(json, "mean_ms", timings->total / (double)timings->calls);
  write_time(json, "min_ms", timings->least);
  write_time(json, "p90_ms", percentile(timings, 90));
  write_time(json, "p99_ms", percentile(timings, 99));
  write_time(json, "max_ms", timings->most);
  write_time(json, "first_run_ms", bench->first_milliseconds);
  if (bench->is_on_device) {
    write_device(json, bench);
  }
  if (caller->model->plan.offloaded_bytes > 0) {
    write_offload(json, bench);
  }
  if (bench->arguments->profile) {
    if (caller->model->fingerprint != NULL) {
      snug_json_string(json, "fingerprint", caller->model->fingerprint);
    }
    snug_profile_write_json(&bench->profile, json);
  }
  snug_json_integer(json, "planned_bytes", caller->model->plan.total_bytes);
  snug_json_integer(json, "peak_rss_bytes", snug_peak_resident_bytes());
  snug_json_close(json, "}\n");
}

bool snug_command_bench(const SnugModel *model, const SnugArguments *arguments,
                        SnugIoError *error) {
  int index = snug_choose_entry(model, arguments->entry, error);
  if (index < 0) {
    return false;
  }
  Bench bench = {.arguments = arguments, .is_on_device = snug_is_for_device(model), .error = error};
  bool ok = snug_caller_open(&bench.caller, model, &model->entries[index], arguments, error) &&
            measure(&bench);
  if (ok) {
    (arguments->json ? print_json : print_text)(&bench);
  }
  snug_caller_close(&bench.caller);
  snug_profile_free(&bench.profile);
  for (int part = 0; part < PART_COUNT; part++) {
    free(bench.timings[part].samples);
  }
  return ok;
}
