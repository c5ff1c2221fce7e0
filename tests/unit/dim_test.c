// The dimension algebra, against plain arithmetic on every value of its symbols.
#include "ir/type.h"
#include "support/sizes.h"
#include "tests/unit/assertions.h"

enum { SYMBOLS = 3, MOST = 6, POINTS = MOST * MOST * MOST };

typedef struct Sample {
  const Dim *dim;
  int64_t values[POINTS];
} Sample;

typedef struct World {
  Context context;
  DimTable *table;
  const Symbol *symbols[SYMBOLS]; // a and b from 1, and i below a.
  uint64_t counter;
} World;

static void world_start(World *world) {
  *world = (World){0};
  world->table = dim_table_new(&world->context);
  world->symbols[0] = symbol_new(world->table, SYMBOL_INPUT, "a", 1, MOST);
  world->symbols[1] = symbol_new(world->table, SYMBOL_INPUT, "b", 1, MOST);
  world->symbols[2] = symbol_below(SYMBOL_ROUND, "i", world->symbols[0]->dim);
}

static void values_at(int point, int64_t *values) {
  values[0] = point % MOST + 1;
  values[1] = point / MOST % MOST + 1;
  values[2] = point / (MOST * MOST) % values[0];
}

static int draw(World *world, int count) {
  world->counter++;
  return (int)(hash_bytes(&world->counter, sizeof world->counter) % (uint64_t)count);
}

static int64_t subtract(int64_t a, int64_t b) {
  return a - b;
}

static Sample random_sample(World *world, int depth) {
  static const struct {
    const Dim *(*on_dims)(const Dim *, const Dim *);
    int64_t (*on_numbers)(int64_t, int64_t);
  } operations[] = {{dim_add, size_add},           {dim_subtract, subtract},
                    {dim_multiply, size_multiply}, {dim_min, size_min},
                    {dim_max, size_max},           {dim_floor_divide, size_floor_divide}};
  Sample sample;
  if (depth == 0) {
    int which = draw(world, SYMBOLS + 2);
    int constant = draw(world, 9) - 2;
    sample.dim =
        which < SYMBOLS ? world->symbols[which]->dim : dim_constant(world->table, constant);
    for (int point = 0; point < POINTS; point++) {
      int64_t values[SYMBOLS];
      values_at(point, values);
      sample.values[point] = which < SYMBOLS ? values[which] : constant;
    }
    return sample;
  }
  int which = draw(world, COUNT_OF(operations));
  Sample left = random_sample(world, depth - 1);
  Sample right = random_sample(world, draw(world, depth));
  sample.dim = operations[which].on_dims(left.dim, right.dim);
  for (int point = 0; point < POINTS; point++) {
    sample.values[point] = operations[which].on_numbers(left.values[point], right.values[point]);
  }
  return sample;
}

static void simplification_intervals_and_proofs_are_sound(void **state) {
  (void)state;
  World world;
  world_start(&world);
  int proved = 0;
  for (int round = 0; round < 20000; round++) {
    Sample a = random_sample(&world, 1 + round % 3);
    Sample b = random_sample(&world, 1 + round % 2);
    bool is_at_most = dim_at_most(a.dim, b.dim);
    proved += is_at_most;
    for (int point = 0; point < POINTS; point++) {
      int64_t values[SYMBOLS];
      values_at(point, values);
      if (dim_evaluate(a.dim, values) != a.values[point] || a.values[point] < a.dim->low ||
          a.values[point] > a.dim->high || (is_at_most && a.values[point] > b.values[point])) {
        fail_msg("round %d: %s against %s", round, dim_text(a.dim), dim_text(b.dim));
      }
    }
  }
  assert_true(proved > 2000);
  context_destroy(&world.context);
}

static void positions_and_indices_undo_each_other(void **state) {
  (void)state;
  World world;
  world_start(&world);
  DimTable *table = world.table;
  const Dim *dims[] = {world.symbols[0]->dim, dim_offset(world.symbols[1]->dim, 1),
                       dim_constant(table, 5)};
  Shape shape = {3, dims};
  const Dim *position = symbol_below(SYMBOL_AXIS, "p", shape_count(table, shape))->dim;
  assert_ptr_equal(shape_position(table, shape, shape_index(table, shape, position)), position);
  const Dim *index[3];
  for (int i = 0; i < 3; i++) {
    index[i] = symbol_below(SYMBOL_AXIS, "j", dims[i])->dim;
  }
  assert_true(
      shape_equal(shape_index(table, shape, shape_position(table, shape, (Shape){3, index})),
                  (Shape){3, index}));
  context_destroy(&world.context);
}

static void a_joint_bound_tightens_products(void **state) {
  (void)state;
  World world;
  world_start(&world);
  const Dim *product = dim_scale(dim_multiply(world.symbols[0]->dim, world.symbols[1]->dim), 3);
  assert_int_equal(product->high, 3 * MOST * MOST);
  dim_table_add_joint(world.table, (JointBound){{world.symbols, 2, 2}, 10});
  assert_int_equal(product->high, 30);
  assert_string_equal(dim_text(product), "3 * a * b");
  context_destroy(&world.context);
}

static void overflow(void *data) {
  const Dim *large = dim_constant(data, INT64_MAX / 2);
  dim_multiply(large, large);
}

static void overflow_is_an_error(void **state) {
  (void)state;
  World world;
  world_start(&world);
  assert_false(context_try(&world.context, overflow, world.table));
  assert_contains(world.context.message, "overflows");
  context_destroy(&world.context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(simplification_intervals_and_proofs_are_sound),
      cmocka_unit_test(positions_and_indices_undo_each_other),
      cmocka_unit_test(a_joint_bound_tightens_products),
      cmocka_unit_test(overflow_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
