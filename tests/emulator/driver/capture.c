// Stream capture, what it forbids, and graphs. A graph is its work in the order of capture, which
// respects every dependency.
#include "tests/emulator/driver/driver.h"

typedef struct CUgraph_st {
  struct CUgraph_st *next;
  Context *context; // NULL once it is destroyed.
  bool is_executable;
  Queue queue;
} Graph;

static Capture *captures;
static Graph *graphs;
static _Thread_local char this_thread;
static _Thread_local unsigned thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

Result capture_refuse(Capture *capture, Result result, const char *reason) {
  capture->is_invalid = true;
  return call_refuse(result, "%s", reason);
}

Result cuThreadExchangeStreamCaptureMode(unsigned *mode) {
  ENTER(NEED_START);
  REQUIRE(mode != NULL && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  unsigned before = thread_mode;
  thread_mode = *mode;
  *mode = before;
  return CUDA_SUCCESS;
}

Result capture_check_unsafe_call(void) {
  for (Capture *capture = captures; capture; capture = capture->next) {
    bool forbids = capture->thread == &this_thread
                       ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
                             thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED
                       : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                             thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (capture->origin && forbids) {
      return capture_refuse(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                            "it may not be called during a capture");
    }
  }
  return CUDA_SUCCESS;
}

// The legacy stream is unusable while a stream that it would wait for is being captured.
static Capture *capture_in_the_way(const Stream *used) {
  for (const Stream *stream = stream_first(); stream && used->is_legacy; stream = stream->next) {
    if (stream->context == used->context && stream->is_blocking && stream->capture) {
      return stream->capture;
    }
  }
  return NULL;
}

Result capture_check_use(const Stream *stream) {
  Capture *capture = capture_in_the_way(stream);
  return capture ? capture_refuse(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                  "it uses the legacy stream while a blocking one is captured")
                 : CUDA_SUCCESS;
}

Result cuStreamIsCapturing(SnugCuStream stream, unsigned *status) {
  ENTER(NEED_CONTEXT);
  REQUIRE(status != NULL);
  TRY(stream_find(stream, &stream));
  if (capture_in_the_way(stream)) {
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  }
  *status = !stream->capture              ? SNUG_CU_STREAM_CAPTURE_STATUS_NONE
            : stream->capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                          : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

Result cuStreamBeginCapture_v2(SnugCuStream stream, unsigned mode) {
  ENTER(NEED_CONTEXT);
  REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  TRY(stream_resolve(stream, &stream));
  if (stream->is_legacy) {
    return call_refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                       "the legacy stream cannot be captured");
  }
  if (stream->capture) {
    return call_refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
  }
  stream->capture = zeroed(sizeof *stream->capture);
  *stream->capture =
      (Capture){.origin = stream, .next = captures, .mode = mode, .thread = &this_thread};
  captures = stream->capture;
  return CUDA_SUCCESS;
}

static Graph *create_graph(const Queue *queue, bool is_executable) {
  Graph *graph = zeroed(sizeof *graph);
  *graph = (Graph){.next = graphs, .context = context_current(), .is_executable = is_executable};
  graphs = graph;
  for (const Work *work = queue->first; work; work = work->next) {
    queue_add(&graph->queue, work->function, work->data, work->bytes);
  }
  return graph;
}

// Takes every stream out of the capture, and says whether it has made a graph.
static Result end_capture(Capture *capture) {
  Result result = capture->is_invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  for (Stream *stream = stream_first(); stream; stream = stream->next) {
    if (stream->capture != capture) {
      continue;
    }
    if (!result && stream != capture->origin && stream->joined < stream->captured) {
      result = call_refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream has not been joined");
    }
    stream->capture = NULL;
    stream->joined = stream->captured;
  }
  capture->origin = NULL;
  return result;
}

// The capture ends even if the call fails on request, as it does after any other failure.
Result cuStreamEndCapture(SnugCuStream stream, SnugCuGraph *graph) {
  LOCK(NEED_CONTEXT);
  TRY(entered == CUDA_ERROR_UNKNOWN ? CUDA_SUCCESS : entered);
  REQUIRE(graph != NULL);
  *graph = NULL;
  TRY(stream_resolve(stream, &stream));
  Capture *capture = stream->capture;
  if (!capture) {
    return call_refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  }
  if (capture->origin != stream) {
    return capture_refuse(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                          "the capture began in another stream");
  }
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != &this_thread) {
    return capture_refuse(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                          "the capture began in another thread");
  }
  Result result = end_capture(capture);
  result = entered ? entered : result;
  *graph = result ? NULL : create_graph(&capture->queue, false);
  queue_clear(&capture->queue);
  return result;
}

// Graphs

static Result check_graph(const Graph *handle, bool is_executable) {
  for (const Graph *graph = graphs; graph; graph = graph->next) {
    if (graph == handle && graph->context == context_current() &&
        graph->is_executable == is_executable) {
      return CUDA_SUCCESS;
    }
  }
  call_refuse(CUDA_ERROR_INVALID_VALUE, "that is not such a graph of the current context");
  return CUDA_ERROR_INVALID_VALUE;
}

static Result destroy_graph(Graph *graph, bool is_executable) {
  TRY(check_graph(graph, is_executable));
  queue_clear(&graph->queue);
  graph->context = NULL;
  return CUDA_SUCCESS;
}

Result cuGraphInstantiateWithFlags(SnugCuGraphExec *executable, SnugCuGraph graph,
                                   unsigned long long flags) {
  ENTER(NEED_CONTEXT);
  REQUIRE(executable != NULL && flags == 0);
  TRY(check_graph(graph, false));
  *executable = (SnugCuGraphExec)create_graph(&graph->queue, true);
  return CUDA_SUCCESS;
}

Result cuGraphLaunch(SnugCuGraphExec executable, SnugCuStream stream) {
  ENTER(NEED_CONTEXT);
  const Graph *graph = (const Graph *)executable;
  TRY(check_graph(graph, true));
  TRY(stream_resolve(stream, &stream));
  if (stream->capture) {
    return capture_refuse(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "the launch of a graph cannot be captured");
  }
  for (const Work *work = graph->queue.first; work; work = work->next) {
    TRY(stream_submit(stream, work->function, work->data, work->bytes));
  }
  return CUDA_SUCCESS;
}

Result cuGraphExecDestroy(SnugCuGraphExec executable) {
  ENTER(NEED_CONTEXT);
  return destroy_graph((Graph *)executable, true);
}

Result cuGraphDestroy(SnugCuGraph graph) {
  ENTER(NEED_CONTEXT);
  return destroy_graph(graph, false);
}
