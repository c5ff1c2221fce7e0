// A model may declare `f32` for a weight that its file stores in fewer bits. Such a global takes
// the file's form, and each function decodes it where it read it before. Products and gathers read
// that form as it lies, so the weight is never held wide.
//
// Other readers would decode it in every call, and work on it could not move to compile time, since
// `hoist` lets no weight grow. So a weight that has such a reader stays as it was declared.
#include "compiler/stored.h"

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"

enum { FEWEST_WEIGHTS = 4096 }; // Fewer are too small to matter, and products read them quickest.

typedef struct StoredForm {
  Type type; // Of the global.
  // Gives the declared value.
  Value *(*decode)(Builder *builder, Value *stored, const SnugFileTensor *tensor);
  const SnugFileTensor *tensor;
} StoredForm;

typedef struct StoredForms {
  Context *context;
  Map by_global;
} StoredForms;

static Value *widen(Builder *builder, Value *stored, const SnugFileTensor *tensor) {
  (void)tensor;
  return build_widened(builder, stored);
}

// Its `decode` is null if the tensor has no smaller form than the declared one.
static StoredForm form_of(const Global *global, const SnugFileTensor *tensor,
                          const PipelineOptions *options) {
  // Those options choose the type of every weight that this could keep.
  if (snug_element_is_half(tensor->element) && !options->quantizes && !options->rounds_products) {
    return (StoredForm){{tensor->element, global->type.shape}, widen, tensor};
  }
  return (StoredForm){0};
}

static bool is_windowed(const Value *value) {
  while (!value_is(value, &op_unfold) && value_is_view(value)) {
    value = value->node->inputs[0];
  }
  return value_is(value, &op_unfold);
}

// A convolution uses each weight at every position, so it does not wait for them, and its quickest
// forms need them in f32.
static bool reads_stored_form(const Node *node, int operand, const bool *is_constant) {
  if (node->op == &op_contract) {
    const Value *other = node->inputs[!operand];
    return !is_constant[other->id] && !is_windowed(other);
  }
  return node_is_view(node) || node_narrows_float(node) || (node->op == &op_gather && operand == 0);
}

static void keep_declared(StoredForms *forms, const Value *value) {
  value = value_under_views(value);
  if (value_is(value, &op_global)) {
    map_put(forms->context, &forms->by_global, value->node->attributes->global, NULL);
  }
}

static void keep_results_declared(StoredForms *forms, const Block *block) {
  FOR_EACH (result, block->results) {
    keep_declared(forms, result);
  }
}

static void drop_unsuited_forms(StoredForms *forms, const Function *function) {
  const bool *is_constant = function_constants(forms->context, function);
  Nodes nodes = function_nodes(forms->context, function);
  FOR_EACH (node, nodes) {
    for (int i = 0; i < node->operand_count; i++) {
      if (!reads_stored_form(node, i, is_constant)) {
        keep_declared(forms, node->inputs[i]);
      }
    }
    for (int i = 0; i < node->block_count; i++) {
      keep_results_declared(forms, node->blocks[i]);
    }
  }
  keep_results_declared(forms, function->body);
}

static void decode_node(Rewriter *rewriter, const Node *node) {
  const StoredForms *forms = rewriter->data;
  Builder *builder = rewriter->builder;
  Global *global = node->attributes->global;
  const StoredForm *form = global ? map_get(&forms->by_global, global) : NULL;
  if (form) {
    rewrite_set(rewriter, node->results[0],
                form->decode(builder, build_global(builder, global), form->tensor));
  } else {
    rewrite_copy(rewriter, node);
  }
}

static Function *with_decoding(Module *module, StoredForms *forms, const Function *function) {
  return rewrite_function(module, function, (Rewriter){.data = forms, .node = decode_node});
}

static StoredForms find_forms(Module *module, const Weights *weights,
                              const PipelineOptions *options) {
  StoredForms forms = {.context = module->context};
  FOR_EACH (global, module->globals) {
    const StoredTensor *source = weights_source(weights, global);
    bool may_change = source && !global->is_mutable && global->type.element == SNUG_F32 &&
                      shape_bound(global->type.shape) >= FEWEST_WEIGHTS;
    StoredForm form = may_change ? form_of(global, source->tensor, options) : (StoredForm){0};
    if (form.decode) {
      map_put(forms.context, &forms.by_global, global,
              COPY_ARRAY(forms.context, StoredForm, &form, 1));
    }
  }
  return forms;
}

void module_keep_stored_forms(Module *module, const Weights *weights,
                              const PipelineOptions *options) {
  StoredForms forms = find_forms(module, weights, options);
  if (forms.by_global.count == 0) {
    return;
  }
  FOR_EACH (function, module->functions) {
    drop_unsuited_forms(&forms, function_without_dead_code(module, function));
  }
  // An initializer reads only earlier globals, which have their new types by then.
  FOR_EACH (global, module->globals) {
    const StoredForm *form = map_get(&forms.by_global, global);
    if (form) {
      global->type = form->type;
      global->initializer = NULL;
    } else if (global->initializer) {
      global->initializer = with_decoding(module, &forms, global->initializer);
    }
  }
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] = with_decoding(module, &forms, function);
  }
}
