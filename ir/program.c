// The questions that passes and emitters ask of a program.
#include "ir/program.h"

#include "ir/ops/op.h"

const Dim *step_checked_extent(const Step *step) {
  return step->node && step->node->op == &op_check_index ? step->node->attributes->dim : NULL;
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
