// What the parts of the stand-in driver share, and offer the stand-in cuBLAS. One lock covers all
// of it, and every function here but call_enter expects it to be held.
//
// Handles are never freed, only marked, so that using one after its end is an error and no crash.
#ifndef SNUG_EMULATOR_DRIVER_H
#define SNUG_EMULATOR_DRIVER_H

#include "tests/emulator/api.h"
#include "tests/emulator/common.h"

enum { EMULATOR_DRIVER_RESULTS(EMULATOR_ENUMERATOR) };
enum { EMULATOR_DRIVER_CONSTANTS(EMULATOR_ENUMERATOR) };

#define DECLARE_DRIVER_FUNCTION(name, parameters) SnugCuResult name parameters;
SNUG_CU_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
EMULATOR_DRIVER_FUNCTIONS(DECLARE_DRIVER_FUNCTION)

typedef SnugCuResult Result;

#define TRY(call)                                                                                  \
  do {                                                                                             \
    Result tried = (call);                                                                         \
    if (tried != CUDA_SUCCESS) {                                                                   \
      return tried;                                                                                \
    }                                                                                              \
  } while (0)

// Calls (call.c)

// What a function needs. Each includes those before it.
typedef enum Need {
  NEED_NOTHING,
  NEED_START,      // cuInit has been called.
  NEED_CONTEXT,    // One is current, and no kernel has failed in it.
  NEED_NO_CAPTURE, // The call is of the kind that CUDA calls potentially unsafe.
} Need;

// Takes the lock, logs the call, and says whether it may go on.
Result call_enter(const char *function, Need need);
void call_leave(const Result *entered);

// LOCK holds the lock until the function returns. ENTER also returns if the call may not go on.
#define LOCK(need) __attribute__((cleanup(call_leave))) Result entered = call_enter(__func__, need)
#define ENTER(need)                                                                                \
  LOCK(need);                                                                                      \
  TRY(entered)

// Says on standard error how the caller has misused the current function, and gives `result`.
Result call_refuse(Result result, const char *format, ...) PRINTF_LIKE(2);

#define REQUIRE(condition)                                                                         \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      call_refuse(CUDA_ERROR_INVALID_VALUE, "it needs %s", #condition);                            \
      return CUDA_ERROR_INVALID_VALUE;                                                             \
    }                                                                                              \
  } while (0)

void call_log(const char *format, ...) PRINTF_LIKE(1);

// Devices (device.c)

// A device and its primary context, which is the only one that it has here.
typedef struct CUctx_st {
  int arch;
  size_t total_bytes;
  size_t free_bytes;
  int references;
  Result fault; // Once work has failed, every call fails.
} Context;

bool driver_has_started(void);
int driver_version(void);
Context *context_current(void);
int context_ordinal(const Context *context);

// Memory (memory.c)

typedef struct Range {
  uintptr_t start;
  size_t bytes;
} Range;

static inline bool range_holds(Range range, uintptr_t start, size_t bytes) {
  return start - range.start <= range.bytes && bytes <= range.bytes - (start - range.start);
}

// The context's allocation of device memory that holds these bytes, or else an empty range.
Range memory_find(const Context *context, uintptr_t start, size_t bytes);

// Says where an address lies, for a message.
void memory_describe(uintptr_t address, Bytes *text);

// Device memory can be touched only while it is open. Work that needs it opens it, and it is closed
// before the host goes on.
void memory_set_open(bool is_open);
void memory_release(const Context *context);

// Work and streams (stream.c)

// Does work on the device. An error becomes the context's fault.
typedef Result (*WorkFunction)(Context *context, const void *data);

typedef struct Work {
  struct Work *next;
  WorkFunction function;
  size_t bytes;
  _Alignas(16) char data[];
} Work;

typedef struct Queue {
  Work *first;
  Work *last;
} Queue;

void queue_add(Queue *queue, WorkFunction function, const void *data, size_t bytes);
void queue_clear(Queue *queue);

typedef struct Capture Capture;

typedef struct CUstream_st {
  struct CUstream_st *next;
  Context *context; // NULL once it is destroyed.
  bool is_legacy;
  bool is_blocking; // It waits for the legacy stream, and the legacy stream for it.
  Queue queue;
  uint64_t submitted;
  uint64_t completed;
  Capture *capture;
  uint64_t captured; // Pieces of work that it has put in captures,
  uint64_t joined;   // and how many of them have been waited for there.
} Stream;

// The end of a stream's work so far.
typedef struct Mark {
  Stream *stream;
  uint64_t position;
} Mark;

Stream *stream_first(void);

// Checks that a handle is a stream of the current context, and resolves the default streams.
Result stream_find(SnugCuStream handle, Stream **stream);

// The same, for a call that uses the stream, which a capture may forbid.
Result stream_resolve(SnugCuStream handle, Stream **stream);

// Queues or captures work, with a copy of the data. It runs when something waits for it.
Result stream_submit(SnugCuStream handle, WorkFunction function, const void *data, size_t bytes);
Result stream_submit_wait(Stream *stream, Mark mark);

// These run work, and give the context's fault.
Result stream_run_to(Mark mark);
Result stream_run_all(Context *context);

// Waits for all of a context's streams. If any thread is capturing one, in any mode, this spoils
// the capture and fails.
Result stream_wait_for_device(Context *context);

void stream_release(const Context *context);

// Captures (capture.c)

struct Capture {
  Stream *origin; // NULL once it has ended.
  Capture *next;
  unsigned mode;
  const void *thread;
  bool is_invalid;
  Queue queue;
};

// Refuses a call, which also spoils the capture.
Result capture_refuse(Capture *capture, Result result, const char *reason);
Result capture_check_unsafe_call(void);
Result capture_check_use(const Stream *stream);

// Modules (module.c)

void module_release(const Context *context);

// Arithmetic (fiber.c)

// Sets whether this thread flushes subnormals, and gives the setting before.
bool flush_subnormals(bool flushes);

#endif
