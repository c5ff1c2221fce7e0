// Keeps a footprint as a segment tree over the moments: bytes are added to the few nodes that cover
// a range.
#include "passes/offload/footprint.h"

#include "support/sizes.h"

typedef struct FootprintNode {
  int64_t added; // To every moment below it.
  int64_t peak;  // Of those moments, without what the nodes above have added.
} FootprintNode;

typedef struct Subtree {
  int node;
  int first;
  int last;
} Subtree;

FootprintTree footprint_new(Context *context, int count) {
  return (FootprintTree){count, NEW_ARRAY(context, FootprintNode, 2 * count)};
}

// A subtree of n moments takes 2n - 1 nodes in a row, its root first.
static Subtree left_of(Subtree tree) {
  return (Subtree){tree.node + 1, tree.first, (tree.first + tree.last) / 2};
}

static Subtree right_of(Subtree tree) {
  int first = left_of(tree).last + 1;
  return (Subtree){tree.node + 2 * (first - tree.first), first, tree.last};
}

static void add(FootprintNode *nodes, Subtree tree, int first, int last, int64_t bytes) {
  FootprintNode *node = &nodes[tree.node];
  if (first <= tree.first && tree.last <= last) {
    *node = (FootprintNode){size_add(node->added, bytes), size_add(node->peak, bytes)};
  } else if (first <= tree.last && tree.first <= last) {
    add(nodes, left_of(tree), first, last, bytes);
    add(nodes, right_of(tree), first, last, bytes);
    node->peak = size_add(
        node->added, size_max(nodes[left_of(tree).node].peak, nodes[right_of(tree).node].peak));
  }
}

static int64_t peak(const FootprintNode *nodes, Subtree tree, int first, int last) {
  if (first <= tree.first && tree.last <= last) {
    return nodes[tree.node].peak;
  }
  if (first > tree.last || tree.first > last) {
    return -INT64_MAX;
  }
  return size_add(nodes[tree.node].added, size_max(peak(nodes, left_of(tree), first, last),
                                                   peak(nodes, right_of(tree), first, last)));
}

void footprint_add(FootprintTree *footprint, int first, int last, int64_t bytes) {
  if (first <= last) {
    add(footprint->nodes, (Subtree){0, 0, footprint->count - 1}, first, last, bytes);
  }
}

int64_t footprint_peak(const FootprintTree *footprint, int first, int last) {
  return first <= last ? peak(footprint->nodes, (Subtree){0, 0, footprint->count - 1}, first, last)
                       : 0;
}
