// The parts of `restructure`. restructure.c tells how they fit together.
#ifndef PASSES_RESTRUCTURE_RESTRUCTURE_H
#define PASSES_RESTRUCTURE_RESTRUCTURE_H

#include "ir/rewrite.h"
#include "passes/pipeline.h"

// One walk over a function. It is the `data` of the rewriter.
typedef struct Restructurer {
  Compilation *compilation;
  Context *context;
  const Target *target;
  bool is_forced;       // By `--tile`: rewrites are made whatever they save or cost.
  double price;         // The share of its time that a loop or a branch may add.
  int64_t source_bytes; // Of the function's largest input, output or global.
  int64_t large_bytes;  // A value above this is large.
  int small_share;      // A value is small beside one that is so many times larger.
  int depth;            // Of the blocks whose loops and branches this walk may rewrite.
  bool (*rule)(Rewriter *rewriter, const Node *control);
  int *use_count;   // By the value's id.
  Map readers;      // From a node to what linear.c has left to do there.
  int readers_left; // Of those, the ones that the walk has yet to reach.
  bool has_changed;
} Restructurer;

// restructure.c

bool restructure_is_large(const Restructurer *restructurer, const Value *value);

// The most bytes that a value may have to stand for a large result or capture of a loop or a
// branch, if it is kept for each round.
int64_t restructure_small_bytes(const Restructurer *restructurer, const Node *control,
                                const Value *large);

// What a rewrite would do to one large value, for one run of its loop or branch.
typedef struct Trade {
  const Node *control;
  const Value *large;
  const char *how;   // For the plan's report.
  double kept_bytes; // Of the small values that take its place.
  double seconds;    // Of added arithmetic.
} Trade;

// Whether the trade pays at this share of the dial's price. If so, the caller must make it.
bool restructure_accepts(Restructurer *restructurer, Trade trade, double share);

// producers.c

// A backward slice of a block: the nodes that make some large values, down to small ones.
typedef struct Producers {
  Nodes nodes;   // In order.
  Values leaves; // The small values of the block that they read.
} Producers;

typedef struct ProducerQuery {
  const Value *result; // Of the loop or branch. It says what is small.
  const Block *block;
  Values roots;
  bool (*can_move)(const Node *control, const Node *node);
  const Map *moving;   // Values that are no leaves however small, and may be carried. Or null.
  bool stops_at_views; // A small view is a leaf, rather than what it is a view of.
} ProducerQuery;

// Returns false if the roots need a large value that is carried, or whose node cannot move.
bool producers_find(const Restructurer *restructurer, ProducerQuery query, Producers *producers);

double nodes_seconds(const Target *target, Nodes nodes);

// Adds to a trade what it takes to run the producers outside their block, once for each of its
// runs: the leaves, and the time of the nodes that the block needs for itself too.
void producers_charge(const Restructurer *restructurer, const Block *block, Producers producers,
                      Trade *trade);

// Whether the rounds all run, and all have the same shapes.
bool loop_has_like_rounds(Module *module, const Node *loop);

// The nodes that each add a term to a carried value, in order, if the body does nothing else with
// it. Otherwise none.
Nodes loop_sum_links(const Restructurer *restructurer, const Node *loop, int index);

// The largest carried result, if it is larger than all that the function reads or gives and memory
// is worth time. Otherwise null.
const Value *loop_largest_carried(const Restructurer *restructurer, const Node *loop);

// The values of the body that depend on a carried one that is not small beside `large`.
Map loop_values_downstream(const Restructurer *restructurer, const Node *loop, const Value *large);

// The large computed value of which a node of the body takes a row in each round, and the largest
// of those for all its nodes. Null if there is none.
const Value *node_large_rows(const Restructurer *restructurer, const Node *loop, const Node *node);
const Value *loop_large_rows(const Restructurer *restructurer, const Node *loop);

// batch.c

// Whether a node of the loop's body can be computed for all rounds at once.
bool node_can_batch(const Node *loop, const Node *node);

// If the node slices an outer value, and moves along one axis by a fixed step in each round, that
// axis. Otherwise -1.
int sliding_axis(const Node *loop, const Node *node);

// Adds that computation, whose results have the rounds as a new first axis. So has each operand
// that the body defines; any other is as it is.
Values build_batched(Builder *builder, const Node *loop, const Node *node, Value **operands);

// The value with the rounds as its first axis, whether or not it has them yet.
Value *build_for_all_rounds(Builder *builder, const Node *loop, const Value *old, Value *value);

// fission.c

// A loop from which some work is taken out.
typedef struct Fission {
  Rewriter *rewriter;
  Builder *builder;
  const Node *loop;
  Node *first;    // The loop's copy. What it need not compute any more is dead code.
  Map all_rounds; // From a value of the old body to those of all rounds, on a new first axis.
} Fission;

// Adds the first loop, unless it is there, and has it stack these values of its body.
void fission_stack_leaves(Fission *fission, Values leaves);

// What stands for an old value outside the loop: that of all rounds if the body defines it.
Value *fission_value(const Fission *fission, const Value *old);

// One round's part of that, for the body of a new loop.
Value *fission_row(const Fission *fission, const Value *old);

// The rules. Each adds what stands for a loop or a branch and returns true, or adds nothing.

bool move_linear_readers(Rewriter *rewriter, const Node *loop, double share); // linear.c
bool vectorize_results(Rewriter *rewriter, const Node *loop);                 // vectorize.c
bool vectorize_reads(Rewriter *rewriter, const Node *loop);                   // vectorize.c
bool split_loop(Rewriter *rewriter, const Node *loop);                        // fission.c
bool unroll_loop(Rewriter *rewriter, const Node *loop);                       // unroll.c
bool predicate_rounds(Rewriter *rewriter, const Node *loop);                  // unroll.c
bool select_results(Rewriter *rewriter, const Node *branch);                  // branches.c

// linear.c: adds what stands for a node among the `readers`.
void rewrite_linear_reader(Rewriter *rewriter, const Node *node);

#endif
