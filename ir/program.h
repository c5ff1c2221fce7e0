// The program: buffers, and the nested steps that work on them.
//
// Lowering fixes every block size and scratch buffer, and planning every offset, so an emitter
// decides nothing that costs memory. Buffers are planned at their bounds, but hold their tensors
// densely at the actual size.
#ifndef IR_PROGRAM_H
#define IR_PROGRAM_H

#include "ir/graph.h"
#include "ir/target.h"

typedef enum Space {
  SPACE_CONSTANT, // Linked, read-only data.
  SPACE_STATE,
  SPACE_INPUT,
  SPACE_OUTPUT,
  SPACE_SEED, // The call's random key.
  SPACE_ARENA,
  SPACE_THREAD, // Each thread has its own.
  SPACE_SHARED, // In a GPU's shared memory, for each team of a kernel. It takes no planned bytes.
  SPACE_SPILL,  // Outside resident memory: the home of a value that leaves the arena for a while.
} Space;

typedef struct Buffer {
  int id;
  const char *name;
  Space space;
  Type type;                // Of the first value that it was made for.
  int64_t bytes;            // At the bounds, not rounded.
  int64_t offset;           // In its space; for an input or an output, its number.
  const struct Step *owner; // The loop or branch in whose body it lives, or null.
  int sharing;              // In thread space: how many parallel loops are around it.
  // Its home is outside resident memory, and only copy steps use it. It is a spilled value, a
  // constant or a state.
  bool is_offloaded;
  // Once planned, its live range. Steps count from 1 in each routine, in the order of `steps_walk`,
  // and a constant, a state or a buffer that no step uses has 0.
  int first_step;
  int last_step;
  const Location *location;
  const Global *global; // What a constant or state buffer holds, in the global's layout,
  const void *data;     // or else the bytes of a literal.
} Buffer;

typedef Vector(Buffer *) Buffers;

// A pointer into a buffer.
typedef struct Operand {
  Buffer *buffer;
  Element element;
  const Dim *offset; // In elements.
  bool is_written;
  bool is_scratch; // It holds nothing before the step or after it, and each task has its own.
} Operand;

typedef enum StepKind {
  STEP_KERNEL,
  STEP_TOP_K, // A call of the runtime.
  STEP_ATTENTION,
  // Starts a collective from its first operand to its last, which are one for an all-reduce.
  // Exchanges run one at a time, in the order in which they start.
  STEP_EXCHANGE,
  // Waits for the oldest exchange in flight, which a step of the same list has started. It has that
  // step's operands and site.
  STEP_AWAIT_EXCHANGE,
  STEP_LOOP,
  STEP_BRANCH,
  STEP_BIND,         // Gives a symbol the value of operand 0, or fails.
  STEP_REQUIRE,      // Fails unless one dimension is at most another.
  STEP_BEGIN_WRITES, // State changes only after this.
  // Starts a copy between operand 0, in the arena, and its offloaded home, operand 1. Copies run
  // one at a time, in the order in which they start, and each after all the steps before it.
  STEP_COPY,
  STEP_WAIT, // Waits for the copy of operand 0, which a step of the same list has started.
} StepKind;

typedef struct Step Step;
typedef Vector(Step *) Steps;

// Operands: values, indices, input, and then the input's indices or the workspace, if needed.
typedef struct TopKCall {
  bool merge;
  const Dim *rows;
  const Dim *length;
  const Dim *k;
  const Dim *input_stride;
  const Dim *first_index; // Of the input's first element, unless its indices are an operand.
  // On a CPU: the function of runtime/core/topk.h, and what it is told besides.
  const char *function;
  const Dim *first_rank; // Null if it takes no ranks.
  const Dim *end_rank;
  bool skips_values; // Nothing reads them, so their buffer is empty.
  bool skips_indices;
  bool is_in_place;
  // On a GPU, each row is divided into parts that give a sorted list each, and a team of threads
  // takes a part. With a team of 1, the step merges such lists instead.
  const Dim *parts;
  const Dim *part_length;
  int team;
  const Dim *blocks;
} TopKCall;

struct Step {
  StepKind kind;
  const Node *node;   // What it computes, with its attributes. Null for a plain copy.
  const Value *value; // For a step that launches something: what it writes last.
  const Location *location;
  Vector(Operand) operands; // Those of a loop or a branch: its condition, if it has one.
  int site;                 // Numbers the steps that launch something, through the whole program.
  struct Kernel *kernel;
  // On a GPU: the kernels that run at once in one launch, this one among them. They follow each
  // other in their list. Null if it has a launch of its own.
  const Steps *joined;
  TopKCall top_k;
  struct AttentionCall *attention;
  const Dim *copy_bytes;
  int ticket;       // Ties a wait to its copy. No two copies in flight have the same.
  bool is_parallel; // Threads share the rounds of this loop.
  Steps bodies[2];
};

typedef struct Routine {
  const Function *function;
  Buffers buffers; // Its inputs, outputs, arena and thread buffers.
  Steps steps;
  bool is_brief; // Once planned: see SnugEntryInfo.
} Routine;

typedef struct MemoryPlan {
  int64_t total_bytes;
  int64_t weight_bytes; // Constants. Like the total, this and the next count only what is resident.
  int64_t state_bytes;  // Whatever the program can change.
  // Outside lie the offloaded constants, the offloaded state and the spilt values, in that order.
  int64_t offloaded_bytes;
  int64_t offloaded_weight_bytes;
  int64_t offloaded_state_bytes;
  int64_t arena_bytes;
  int64_t thread_bytes; // For one thread.
  int64_t port_bytes;   // The largest entry's inputs and outputs.
  int64_t text_bytes;   // A tokenizer, and the buffers for text. They are no part of a GPU's plan.
  int64_t lower_bound_bytes; // The most that is live at once in the arena.
  int64_t naive_bytes;       // With a buffer for each operation of the source, for comparison.
  int64_t linked_bytes;      // The constants, and then the supplied first values of state.
  // The root mean square, over steps, of the live bytes of the fullest arena.
  double rms_arena_bytes;
  double seconds;   // An estimate, for the slowest entry.
  int kernel_count; // Steps of the entries that launch a kernel or call a library.
} MemoryPlan;

typedef enum MoveKind { MOVE_STREAM, MOVE_RECOMPUTE, MOVE_OFFLOAD } MoveKind;

// Something that a pass did to save memory, for a plan to explain itself. The figures are the
// pass's own estimates, for one call at the bounds.
typedef struct Move {
  MoveKind kind;
  const char *function;
  const char *what; // Such as "scores: f32[B, 4096], in 8 tiles of 512".
  Vector(const Location *) locations;
  int64_t saved_bytes;
  double seconds; // The time that it adds.
} Move;

typedef Vector(Move) Moves;

// Adds a move, or merges it with the earlier ones that have the same key, which `groups` remembers.
// A merged move is described as its largest "and 3 more", followed by the plural of `noun` if any.
void moves_add_grouped(Context *context, Moves *moves, Map *groups, const char *key, Move move,
                       const char *noun);

typedef struct Program {
  Module *module;
  Target target;
  Vector(Routine *) routines; // One for each function of the module, in its order.
  Buffers constants;
  Buffers initial_values; // In constant space, after `constants`: those of supplied states.
  Buffers states;
  int buffer_count;
  int site_count;
  int ticket_count;
  bool is_planned;
  MemoryPlan plan;
  Buffers arena_peak;  // What is live at the peak of the fullest arena,
  Buffers thread_peak; // and of the fullest thread space.
  bool takes_text;
  Buffers largest_ports; // The inputs and outputs that `port_bytes` counts.
  Moves moves;
} Program;

// Whether the step is a kernel or a call, which has a site.
static inline bool step_launches(const Step *step) {
  return step->kind == STEP_KERNEL || step->kind == STEP_TOP_K || step->kind == STEP_ATTENTION ||
         step->kind == STEP_EXCHANGE;
}

// Whether the kernel runs in the launch of an earlier step, whose site stands for both.
static inline bool step_follows_in_launch(const Step *step) {
  return step->joined && step->joined->items[0] != step;
}

// The steps that run at once with `*step`, itself among them.
static inline Steps steps_at_once(Step **step) {
  return (*step)->joined ? *(*step)->joined : (Steps){step, 1, 1};
}

// What the step's kernel checks indices against, or null if it checks none.
const Dim *step_checked_extent(const Step *step);

// For an exchange: the type of the whole tensor, and "all-reduce", "reduce-scatter" or
// "all-gather".
Type exchange_type(const Step *step);
const char *exchange_name(const Step *step);

// Where an offloaded buffer lies among the planned `offloaded_bytes`. In its own space, an
// offloaded constant or state follows all the resident ones.
int64_t buffer_home(const Program *program, const Buffer *buffer);

// Calls `visit` for every step in order, a loop or a branch before its bodies.
void steps_walk(Steps steps, void (*visit)(void *data, Step *step), void *data);

// What a step that launches something computes, such as "product scores: f32[B, 64]".
const char *step_description(Context *context, const Step *step);

// Buffers, steps and kernels, with offsets once they are planned.
void print_program(Text *text, const Program *program);

// The operands of each step exist, are in scope, and are within the target's fan-in limit.
void verify_program(const Program *program, const char *stage);

#endif
