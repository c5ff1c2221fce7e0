// pack-bench FILE.csv CAPACITY: runs the compiler's packer on a problem from a file.
//
// The file has the columns `id`, `lower`, `upper` and `size`, in any order, and a buffer is live on
// [lower, upper). The answer has the columns `id` and `offset`. The status is 3 if no fit is found.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "passes/plan/packer.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/vector.h"

typedef enum Column { ID, LOWER, UPPER, SIZE, COLUMN_COUNT } Column;

static const char *const column_names[COLUMN_COUNT] = {"id", "lower", "upper", "size"};

typedef struct Row {
  const char *id;
  int64_t lower;
  int64_t upper;
  int64_t size;
} Row;

typedef struct Problem {
  Context *context;
  int word_count;
  char **words;
  const char *path;
  int line;
  Vector(Column) columns;
  Vector(Row) rows;
} Problem;

// Without any byte-order mark.
static char *read_text(Context *context, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    fail_with(context, STATUS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
  }
  Text text = text_new(context);
  const char *problem = NULL;
  while (!problem && !feof(file)) {
    char block[4096];
    size_t length = fread(block, 1, sizeof block, file);
    problem = ferror(file) ? strerror(errno) : memchr(block, 0, length) ? "it is not text" : NULL;
    text_append_bytes(&text, block, length);
  }
  fclose(file);
  if (problem) {
    fail_with(context, STATUS_BAD_INPUT, "cannot read %s: %s", path, problem);
  }
  char *string = text_string(&text);
  return strncmp(string, "\xEF\xBB\xBF", 3) == 0 ? string + 3 : string;
}

static char *trimmed(char *field) {
  field += strspn(field, " \t");
  for (size_t end = strlen(field); end > 0 && strchr(" \t\r", field[end - 1]); end--) {
    field[end - 1] = '\0';
  }
  return field;
}

static bool parse_integer(const char *text, int64_t *number) {
  char *end = NULL;
  errno = 0;
  *number = strtoll(text, &end, 10);
  return errno == 0 && end != text && *end == '\0';
}

#define FAIL_AT_LINE(problem, format, ...)                                                         \
  fail_with((problem)->context, STATUS_BAD_INPUT, "%s:%d: " format, (problem)->path,               \
            (problem)->line, __VA_ARGS__)

// Another column, such as an alignment, could change the problem, so it is not ignored.
static void read_header(Problem *problem, char *line) {
  int uses[COLUMN_COUNT] = {0};
  while (line) {
    const char *name = trimmed(strsep(&line, ","));
    Column column = ID;
    while (column < COLUMN_COUNT && strcmp(name, column_names[column]) != 0) {
      column++;
    }
    if (column == COLUMN_COUNT) {
      FAIL_AT_LINE(problem, "expected the columns id, lower, upper and size, but found '%s'", name);
    }
    uses[column]++;
    PUSH(problem->context, problem->columns, column);
  }
  for (Column column = ID; column < COLUMN_COUNT; column++) {
    if (uses[column] != 1) {
      FAIL_AT_LINE(problem, "the column '%s' is %s", column_names[column],
                   uses[column] ? "repeated" : "missing");
    }
  }
}

static void read_row(Problem *problem, char *line) {
  const char *id = "";
  int64_t numbers[COLUMN_COUNT] = {0};
  FOR_EACH (column, problem->columns) {
    const char *field = line ? trimmed(strsep(&line, ",")) : "";
    if (!*field) {
      FAIL_AT_LINE(problem, "the field '%s' is missing", column_names[column]);
    } else if (column == ID) {
      id = field;
    } else if (!parse_integer(field, &numbers[column])) {
      FAIL_AT_LINE(problem, "expected a 64-bit integer for '%s', but found '%s'",
                   column_names[column], field);
    }
  }
  if (line) {
    FAIL_AT_LINE(problem, "there are more than %d fields", COLUMN_COUNT);
  }
  if (numbers[SIZE] < 0 || numbers[SIZE] > MAX_TENSOR_BYTES) {
    FAIL_AT_LINE(problem, "the size of '%s' is not from 0 to 2^60", id);
  }
  if (numbers[UPPER] < numbers[LOWER]) {
    FAIL_AT_LINE(problem, "'%s' ends before it starts", id);
  }
  PUSH(problem->context, problem->rows, (Row){id, numbers[LOWER], numbers[UPPER], numbers[SIZE]});
}

static int by_id(const void *first, const void *second) {
  return strcmp(((const Row *)first)->id, ((const Row *)second)->id);
}

static void read_problem(Problem *problem) {
  for (char *text = read_text(problem->context, problem->path); text;) {
    char *line = trimmed(strsep(&text, "\n"));
    problem->line++;
    if (*line) {
      (problem->columns.count ? read_row : read_header)(problem, line);
    }
  }
  if (problem->columns.count == 0) {
    fail_with(problem->context, STATUS_BAD_INPUT, "%s is empty", problem->path);
  }
  Row *rows = COPY_ARRAY(problem->context, Row, problem->rows.items, problem->rows.count);
  qsort(rows, (size_t)problem->rows.count, sizeof(Row), by_id);
  for (int i = 1; i < problem->rows.count; i++) {
    if (by_id(&rows[i - 1], &rows[i]) == 0) {
      fail_with(problem->context, STATUS_BAD_INPUT, "%s: the id '%s' is repeated", problem->path,
                rows[i].id);
    }
  }
}

static bool takes_room(Row row) {
  return row.size > 0 && row.lower < row.upper;
}

static int by_value(const void *first, const void *second) {
  int64_t a = *(const int64_t *)first;
  int64_t b = *(const int64_t *)second;
  return (a > b) - (a < b);
}

static int count_below(const int64_t *sorted, int count, int64_t value) {
  int low = 0;
  while (low < count) {
    int middle = low + (count - low) / 2;
    low = sorted[middle] < value ? middle + 1 : low;
    count = sorted[middle] < value ? count : middle;
  }
  return low;
}

// The packer's steps are the starts, in order.
static PackItem *make_items(const Problem *problem, int *count) {
  int64_t *starts = NEW_ARRAY(problem->context, int64_t, problem->rows.count);
  FOR_EACH (row, problem->rows) {
    starts[row_at] = row.lower;
  }
  qsort(starts, (size_t)problem->rows.count, sizeof(int64_t), by_value);
  PackItem *items = NEW_ARRAY(problem->context, PackItem, problem->rows.count);
  FOR_EACH (row, problem->rows) {
    if (takes_room(row)) {
      items[(*count)++] =
          (PackItem){count_below(starts, problem->rows.count, row.lower),
                     count_below(starts, problem->rows.count, row.upper) - 1, row.size, 0};
    }
  }
  return items;
}

static void run(void *data) {
  Problem *problem = data;
  Context *context = problem->context;
  int64_t capacity = 0;
  if (problem->word_count != 3 || !parse_integer(problem->words[2], &capacity) || capacity < 0 ||
      capacity > MAX_TENSOR_BYTES) {
    fail_with(
        context, STATUS_BAD_USAGE,
        "expected a file, and a capacity from 0 to 2^60\nUsage: pack-bench FILE.csv CAPACITY");
  }
  problem->path = problem->words[1];
  read_problem(problem);
  int count = 0;
  PackItem *items = make_items(problem, &count);
  Packing packing = pack_items_within(context, items, count, problem->rows.count, capacity,
                                      (int64_t)15 * PACK_EFFORT_OF_A_SECOND);
  if (packing.bytes > capacity) {
    fail_with(context, STATUS_DOES_NOT_FIT,
              "found no fit in %" PRId64 "; %" PRId64 " is live at once", capacity,
              packing.lower_bound);
  }
  puts("id,offset");
  FOR_EACH (row, problem->rows) {
    printf("%s,%" PRId64 "\n", row.id, takes_room(row) ? (items++)->offset : 0);
  }
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fail_with(context, STATUS_BAD_INPUT, "cannot write the answer: %s", strerror(errno));
  }
}

int main(int argc, char **argv) {
  Context context = {0};
  Problem problem = {.context = &context, .word_count = argc, .words = argv};
  Status status = STATUS_DONE;
  if (!context_try(&context, run, &problem)) {
    fputs(context.message, stderr);
    status = context.status;
  }
  context_destroy(&context);
  return (int)status;
}
