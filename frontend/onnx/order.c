// Sorts a graph's nodes topologically. ONNX requires that order, but tools that edit graphs often
// break it.
#include <string.h>

#include "frontend/onnx/model.h"

typedef struct SortNode {
  const NodeProto *node;
  Words reads;
  int next_read;
  enum { UNSEEN, WAITING, PLACED } state;
} SortNode;

const char *onnx_node_text(Context *context, const NodeProto *node) {
  const char *op = onnx_escape(context, node->op_type);
  if (*node->name || node->n_output == 0) {
    return string_format(context, "the %s node %s", op, onnx_quote(context, node->name));
  }
  return string_format(context, "the %s node that gives %s", op,
                       onnx_quote(context, node->output[0]));
}

static void add_reads(Context *context, const NodeProto *node, Words *reads);

// The names that a sub-graph takes from the graphs around it.
static void add_captures(Context *context, const GraphProto *graph, Words *captures) {
  Map own = {0};
  Words reads = {0};
  for (size_t i = 0; i < graph->n_input; i++) {
    map_put_string(context, &own, graph->input[i]->name, graph);
  }
  for (size_t i = 0; i < graph->n_initializer; i++) {
    map_put_string(context, &own, graph->initializer[i]->name, graph);
  }
  for (size_t i = 0; i < graph->n_node; i++) {
    add_reads(context, graph->node[i], &reads);
    for (size_t k = 0; k < graph->node[i]->n_output; k++) {
      map_put_string(context, &own, graph->node[i]->output[k], graph);
    }
  }
  for (size_t i = 0; i < graph->n_output; i++) {
    PUSH(context, reads, graph->output[i]->name);
  }
  FOR_EACH (name, reads) {
    if (!map_get_string(&own, name)) {
      PUSH(context, *captures, name);
    }
  }
}

static void add_reads(Context *context, const NodeProto *node, Words *reads) {
  for (size_t i = 0; i < node->n_input; i++) {
    PUSH(context, *reads, node->input[i]);
  }
  for (size_t i = 0; i < node->n_attribute; i++) {
    if (node->attribute[i]->g) {
      add_captures(context, node->attribute[i]->g, reads);
    }
  }
}

NodeProtos onnx_order(const OnnxModel *model, NodeProto *const *nodes, size_t count) {
  Context *context = model->context;
  SortNode *visits = NEW_ARRAY(context, SortNode, count);
  Map producers = {0};
  Vector(SortNode *) stack = {0};
  for (size_t i = count; i-- > 0;) {
    visits[i].node = nodes[i];
    add_reads(context, nodes[i], &visits[i].reads);
    for (size_t k = 0; k < nodes[i]->n_output; k++) {
      map_put_string(context, &producers, nodes[i]->output[k], &visits[i]);
    }
    PUSH(context, stack, &visits[i]);
  }
  NodeProtos order = {0};
  while (stack.count > 0) {
    SortNode *visit = LAST(stack);
    if (visit->next_read == visit->reads.count) {
      if (visit->state != PLACED) {
        PUSH(context, order, visit->node);
      }
      visit->state = PLACED;
      stack.count--;
      continue;
    }
    visit->state = WAITING;
    const char *name = visit->reads.items[visit->next_read++];
    SortNode *producer = *name ? map_get_string(&producers, name) : NULL;
    if (producer && producer->state == WAITING) {
      onnx_fail(model, "its graph has a cycle, since %s reads %s, which depends on that node",
                onnx_node_text(context, visit->node), onnx_quote(context, name));
    }
    if (producer && producer->state == UNSEEN) {
      PUSH(context, stack, producer);
    }
  }
  return order;
}
