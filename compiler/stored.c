// A model may declare `f32` for a weight that its file stores in fewer bits. Such a global takes
// the file's form, and each function decodes it where it read it before. Products and gathers read
// that form as it lies, so the weight is never held wide.
//
// Other readers would decode it in every call, and work on it could not move to compile time, since
// `hoist` lets no weight grow. So a weight of 16 bits that has such a reader stays as it was
// declared. A quantised one would grow up to 12 times, and keeps its blocks whatever reads it.
#include "compiler/stored.h"

#include "compiler/unrounded.h"
#include "passes/analysis/inspect.h"

enum { FEWEST_WEIGHTS = 4096 }; // Fewer are too small to matter, and products read them quickest.

typedef struct StoredForm {
  Type type;              // Of the global.
  SnugBlockFormat format; // If that is of u32, whose last axes are then [blocks, words].
} StoredForm;

typedef struct StoredForms {
  Context *context;
  Map by_global;
} StoredForms;

static bool is_blocks(const StoredForm *form) {
  return form->type.element == SNUG_U32;
}

static StoredForm block_form(DimTable *dims, const SnugShape *words, const StoredTensor *source) {
  const Dim *axes[MAX_RANK];
  for (int axis = 0; axis < words->rank; axis++) {
    axes[axis] = dim_constant(dims, words->axes[axis]);
  }
  return (StoredForm){{SNUG_U32, shape_new(dims, axes, words->rank)},
                      snug_file_block_format(source->file, source->tensor)};
}

// False if the tensor has no smaller form than the declared one.
static bool find_form(DimTable *dims, const Global *global, const StoredTensor *source,
                      const PipelineOptions *options, StoredForm *form) {
  Shape shape = global->type.shape;
  SnugShape words;
  if (snug_element_is_float(global->type.element) &&
      snug_file_block_shape(source->file, source->tensor, &words)) {
    *form = block_form(dims, &words, source);
    return true;
  }
  *form = (StoredForm){.type = {source->tensor->element, shape}};
  // Those options choose the type of every weight that this could keep.
  return snug_element_is_half(form->type.element) && global->type.element == SNUG_F32 &&
         shape_bound(shape) >= FEWEST_WEIGHTS && options->weight_bits != 8 &&
         !options->rounds_products;
}

static Value *decode(Builder *builder, Value *stored, const StoredForm *form, Type declared) {
  if (is_blocks(form)) {
    stored =
        build_reshape(builder, build_dequantize(builder, stored, form->format), declared.shape);
  }
  return build_cast(builder, stored, declared.element);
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
  const Global *global = value_is(value, &op_global) ? value->node->attributes->global : NULL;
  const StoredForm *form = global ? map_get(&forms->by_global, global) : NULL;
  if (form && !is_blocks(form)) {
    map_put(forms->context, &forms->by_global, global, NULL);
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
                decode(builder, build_global(builder, global), form, node->results[0]->type));
  } else {
    rewrite_with_exact_weights(rewriter, node);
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
    StoredForm form;
    if (source && !global->is_mutable && find_form(module->dims, global, source, options, &form)) {
      map_put(forms.context, &forms.by_global, global,
              COPY_ARRAY(forms.context, StoredForm, &form, 1));
    }
  }
  return forms;
}

bool module_keep_stored_forms(Module *module, const Weights *weights,
                              const PipelineOptions *options) {
  StoredForms forms = find_forms(module, weights, options);
  if (forms.by_global.count == 0) {
    return false;
  }
  bool has_blocks = false;
  FOR_EACH (function, module->functions) {
    drop_unsuited_forms(&forms, function_without_dead_code(module, function));
  }
  // An initializer reads only earlier globals, which have their new types by then.
  FOR_EACH (global, module->globals) {
    const StoredForm *form = map_get(&forms.by_global, global);
    if (form) {
      has_blocks |= is_blocks(form);
      global->type = form->type;
      global->initializer = NULL;
    } else if (global->initializer) {
      global->initializer = with_decoding(module, &forms, global->initializer);
    }
  }
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] = with_decoding(module, &forms, function);
  }
  return has_blocks;
}
