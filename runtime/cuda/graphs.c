// Replays sequences of launches from CUDA graphs, which spares the host a call for each launch.
//
// A graph is valid for one key: the sequence, its sizes, and the addresses of the call's inputs and
// outputs. The first use of a key runs the sequence and counts its launches, and the second
// captures it, so a size that never comes again costs no capture. There may be thousands of
// addresses, so a key holds only the identity of their set, which is looked up once for each call.
// Both tables have a fixed size, and evict the least recently used item.
#include "runtime/cuda/session.h"

#include "runtime/core/scalar.h"

#include <stdlib.h>
#include <string.h>

enum {
  PORT_SETS = 16,
  GRAPHS_PER_SEQUENCE = 8,
  FEWEST_GRAPHS = 64,
  MOST_GRAPHS = 1024,
  FEWEST_LAUNCHES = 2,
  MOST_LAUNCHES = 4096, // The driver's memory for a graph grows with them.
};

typedef struct PortSet {
  const SnugEntryInfo *entry;
  void **addresses;
  int64_t identity; // Never reused, so the graphs of a set that has gone match nothing.
  int64_t last_use;
} PortSet;

// It has no padding, and unused sizes are 0.
typedef struct GraphKey {
  int64_t number;
  int64_t ports;
  int64_t sizes[SNUG_CUDA_MOST_SEQUENCE_SIZES];
} GraphKey;

typedef struct CachedGraph {
  GraphKey key;
  int64_t last_use;
  bool is_worth_capturing;
  bool begins_writes; // The one effect of a sequence on the host.
  SnugCuGraphExec executable;
} CachedGraph;

struct SnugGraphCache {
  int64_t clock;
  int64_t ports; // The identity of the current call's set, or 0 if it is to use no graphs.
  PortSet port_sets[PORT_SETS];
  void **addresses;
  int graph_count;
  CachedGraph *graphs;
};

// A sequence with its arguments.
typedef struct SequenceCall {
  SnugSequence sequence;
  const SnugCall *call;
  void *frame;
} SequenceCall;

bool snug_cuda_start_graphs(SnugSession *session, int most_ports) {
  const char *setting = getenv("SNUG_CUDA_GRAPHS");
  if (setting != NULL && strcmp(setting, "0") == 0) {
    return true;
  }
  SnugGraphCache *cache = snug_cuda_allocate_table(session, 0, sizeof *cache);
  session->graphs = cache;
  if (cache == NULL) {
    return false;
  }
  int64_t wanted = GRAPHS_PER_SEQUENCE * (int64_t)session->model->sequence_count;
  int count = (int)snug_size_min(snug_size_max(wanted, FEWEST_GRAPHS), MOST_GRAPHS);
  cache->graphs = snug_cuda_allocate_table(session, count, sizeof(CachedGraph));
  cache->addresses =
      snug_cuda_allocate_table(session, PORT_SETS * (int64_t)most_ports, sizeof(void *));
  if (cache->graphs == NULL || cache->addresses == NULL) {
    return false;
  }
  cache->graph_count = count;
  for (int64_t i = 0; i < PORT_SETS; i++) {
    cache->port_sets[i].addresses = cache->addresses + i * most_ports;
  }
  return true;
}

// The driver lets a graph that is running finish.
static void forget(SnugSession *session, CachedGraph *graph) {
  if (graph->executable != NULL) {
    SNUG_CU(session, cuGraphExecDestroy, graph->executable);
  }
  *graph = (CachedGraph){0};
}

void snug_cuda_stop_graphs(SnugSession *session) {
  SnugGraphCache *cache = session->graphs;
  if (cache != NULL) {
    for (int i = 0; i < cache->graph_count; i++) {
      forget(session, &cache->graphs[i]);
    }
    free(cache->graphs);
    free(cache->addresses);
  }
}

static PortSet *find_port_set(SnugGraphCache *cache, const SnugEntryInfo *entry,
                              void *const *addresses) {
  size_t bytes = (size_t)(entry->input_count + entry->output_count) * sizeof(void *);
  PortSet *oldest = cache->port_sets;
  for (PortSet *set = cache->port_sets; set < cache->port_sets + PORT_SETS; set++) {
    if (set->entry == entry && memcmp(set->addresses, addresses, bytes) == 0) {
      return set;
    }
    oldest = set->last_use < oldest->last_use ? set : oldest;
  }
  oldest->entry = entry;
  oldest->identity = ++cache->clock;
  memcpy(oldest->addresses, addresses, bytes);
  return oldest;
}

void snug_cuda_note_ports(SnugSession *session, const SnugEntryInfo *entry) {
  SnugGraphCache *cache = session->graphs;
  if (cache == NULL) {
    return;
  }
  cache->ports = 0;
  if (entry != NULL && session->context->costs == NULL && !session->is_caller_capturing) {
    PortSet *set = find_port_set(cache, entry, session->port_addresses);
    set->last_use = ++cache->clock;
    cache->ports = set->identity;
  }
}

// The graph of that key, or else the one to give up for it.
static CachedGraph *find_graph(SnugGraphCache *cache, const GraphKey *key, bool *is_known) {
  CachedGraph *oldest = cache->graphs;
  for (CachedGraph *graph = cache->graphs; graph < cache->graphs + cache->graph_count; graph++) {
    *is_known = graph->key.number == key->number && memcmp(&graph->key, key, sizeof *key) == 0;
    if (*is_known) {
      return graph;
    }
    oldest = graph->last_use < oldest->last_use ? graph : oldest;
  }
  return oldest;
}

static void run(SnugSession *session, const SequenceCall *work) {
  work->sequence(&session->worker, work->call, work->frame);
}

static void run_and_study(SnugSession *session, const SequenceCall *work, CachedGraph *graph) {
  atomic_bool *has_written = &session->context->has_written;
  bool had_written = atomic_exchange(has_written, false);
  int64_t earlier_launches = session->launch_count;
  run(session, work);
  int64_t launches = session->launch_count - earlier_launches;
  graph->is_worth_capturing =
      launches >= FEWEST_LAUNCHES && launches <= MOST_LAUNCHES && !snug_failed(&session->worker);
  graph->begins_writes = atomic_load(has_written);
  atomic_store(has_written, had_written || graph->begins_writes);
}

// A graph only saves time, so a call goes on without one that the driver has no room for.
static void instantiate(SnugSession *session, SnugCuGraph captured, CachedGraph *graph) {
  SnugCuGraphExec executable = NULL;
  SnugCuResult result = session->driver.cuGraphInstantiateWithFlags(&executable, captured, 0);
  if (result != SNUG_CUDA_ERROR_OUT_OF_MEMORY &&
      snug_cuda_succeeded(session, "cuGraphInstantiateWithFlags", result)) {
    graph->executable = executable;
  }
}

// Captures on our own stream, since the caller's may be the default one, which cannot capture.
//
// Any thread that waits for the whole device, as cublasDestroy does, invalidates the capture and
// fails its launches. None of them has run, so the sequence can go on without a graph.
static void capture(SnugSession *session, const SequenceCall *work, CachedGraph *graph) {
  SnugCuStream stream = session->stream;
  graph->is_worth_capturing = false;
  if (!SNUG_CU(session, cuStreamBeginCapture_v2, session->own_stream,
               SNUG_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) {
    return;
  }
  session->stream = session->own_stream;
  run(session, work);
  session->stream = stream;
  SnugCuGraph captured = NULL;
  SnugCuResult result = session->driver.cuStreamEndCapture(session->own_stream, &captured);
  if (result == SNUG_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    snug_cuda_forget_failure(session);
    session->context->error[0] = '\0';
  } else if (snug_cuda_succeeded(session, "cuStreamEndCapture", result)) {
    if (!snug_failed(&session->worker)) {
      instantiate(session, captured, graph);
    }
    SNUG_CU(session, cuGraphDestroy, captured);
  }
}

static void repeat(SnugSession *session, const SequenceCall *work, CachedGraph *graph) {
  if (graph->is_worth_capturing) {
    capture(session, work, graph);
  }
  if (snug_failed(&session->worker)) {
    return;
  }
  if (graph->executable == NULL) {
    run(session, work);
    return;
  }
  if (graph->begins_writes) {
    snug_begin_writes(&session->worker);
  }
  SNUG_CU(session, cuGraphLaunch, graph->executable, session->stream);
}

void snug_cuda_sequence(SnugWorker *worker, int number, SnugSequence sequence, const SnugCall *call,
                        void *frame, const int64_t *sizes, int size_count) {
  SnugSession *session = snug_cuda_session(worker);
  SnugGraphCache *cache = session->graphs;
  SequenceCall work = {sequence, call, frame};
  if (snug_failed(worker)) {
    return;
  }
  if (cache == NULL || cache->ports == 0 || size_count > SNUG_CUDA_MOST_SEQUENCE_SIZES) {
    run(session, &work);
    return;
  }
  GraphKey key = {.number = number, .ports = cache->ports};
  for (int i = 0; i < size_count; i++) {
    key.sizes[i] = sizes[i];
  }
  bool is_known = false;
  CachedGraph *graph = find_graph(cache, &key, &is_known);
  if (is_known) {
    repeat(session, &work, graph);
  } else {
    forget(session, graph);
    graph->key = key;
    run_and_study(session, &work, graph);
  }
  graph->last_use = ++cache->clock;
}
