// The questions that passes and emitters ask of a program.
#include "ir/program.h"

#include "support/sizes.h"

#include "ir/kernel.h"

const Dim *step_checked_extent(const Step *step) {
  for (int i = 0; step->kernel && i < step->kernel->stages.count; i++) {
    FOR_EACH (instruction, step->kernel->stages.items[i]->instructions) {
      if (instruction.kind == INSTRUCTION_CHECK) {
        return instruction.dim;
      }
    }
  }
  return NULL;
}

Type exchange_type(const Step *step) {
  return step->node->op == &op_reduce_scatter ? step->node->inputs[0]->type : step->value->type;
}

const char *exchange_name(const Step *step) {
  return step->node->op == &op_all_reduce   ? "all-reduce"
         : step->node->op == &op_all_gather ? "all-gather"
                                            : "reduce-scatter";
}

int64_t buffer_home(const Program *program, const Buffer *buffer) {
  const MemoryPlan *plan = &program->plan;
  if (buffer->space == SPACE_CONSTANT) {
    return buffer->offset - plan->weight_bytes;
  }
  return plan->offloaded_weight_bytes + buffer->offset +
         (buffer->space == SPACE_STATE ? -plan->state_bytes : plan->offloaded_state_bytes);
}

void steps_walk(Steps steps, void (*visit)(void *data, Step *step), void *data) {
  FOR_EACH (step, steps) {
    visit(data, step);
    steps_walk(step->bodies[0], visit, data);
    steps_walk(step->bodies[1], visit, data);
  }
}

typedef struct MoveGroup {
  int at; // Among the moves.
  int others;
  Move largest;
} MoveGroup;

void moves_add_grouped(Context *context, Moves *moves, Map *groups, const char *key, Move move,
                       const char *noun) {
  MoveGroup *group = map_get_string(groups, key);
  if (!group) {
    map_put_string(context, groups, key,
                   COPY_ARRAY(context, MoveGroup, (&(MoveGroup){moves->count, 0, move}), 1));
    PUSH(context, *moves, move);
    return;
  }
  group->others++;
  group->largest = move.saved_bytes > group->largest.saved_bytes ? move : group->largest;
  Move sum = group->largest;
  sum.what = string_format(context, "%s and %d more%s%s%s", sum.what, group->others,
                           noun ? " " : "", noun ? noun : "", noun && group->others > 1 ? "s" : "");
  sum.saved_bytes = size_add(moves->items[group->at].saved_bytes, move.saved_bytes);
  sum.seconds = moves->items[group->at].seconds + move.seconds;
  moves->items[group->at] = sum;
}
