// Evaluates a formula on intervals, for a search over the ranges of its dimensions.
#include "frontend/tensors/size_formula.h"

#include <math.h>

#include "ir/dim/search.h"

typedef struct FormulaSearch {
  Context *context;
  const SizeFormula *formula;
  Symbols symbols;
  bool has_open_leaf; // One without a bound.
} FormulaSearch;

static void survey(FormulaSearch *search, const SizeFormula *formula) {
  for (int i = 0; formula->node && i < formula->node->operand_count; i++) {
    survey(search, formula->operands[i]);
  }
  for (int i = 0; formula->dim && i < formula->dim->symbols.count; i++) {
    const Symbol *symbol = formula->dim->symbols.items[i];
    if (!symbols_contain(search->symbols, symbol)) {
      PUSH(search->context, search->symbols, symbol);
    }
  }
  search->has_open_leaf |= !isfinite(formula->interval.high - formula->interval.low);
}

static ValueInterval interval_within(const SizeFormula *formula, const Interval *ranges) {
  if (formula->dim) {
    Interval interval = dim_interval_within(formula->dim, ranges);
    return (ValueInterval){(double)interval.low, (double)interval.high};
  }
  ValueInterval operands[3];
  for (int i = 0; formula->node && i < formula->node->operand_count; i++) {
    operands[i] = interval_within(formula->operands[i], ranges);
  }
  return formula->node ? elementwise_interval(formula->node, operands) : formula->interval;
}

// Sizes for which the formula divides by 0 are left out. A call with them fails.
static double formula_ceiling(void *data, const Interval *ranges) {
  const FormulaSearch *search = data;
  bool is_point = true;
  FOR_EACH (symbol, search->symbols) {
    is_point &= ranges[symbol->id].low == ranges[symbol->id].high;
  }
  double high = interval_within(search->formula, ranges).high;
  return is_point && high == INFINITY ? -INFINITY : high;
}

double size_formula_highest(Evaluator *evaluator, const SizeFormula *formula) {
  FormulaSearch search = {.context = evaluator->context, .formula = formula};
  survey(&search, formula);
  if (search.has_open_leaf || search.symbols.count == 0) {
    return INFINITY;
  }
  double highest = search_highest(search.symbols, formula_ceiling, &search);
  return isfinite(highest) ? highest : INFINITY;
}
