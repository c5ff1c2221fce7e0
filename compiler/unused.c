// Reports the tensors of weights files that the model does not use. Such a tensor is often a weight
// under a slightly different name, so the messages look for the one that was meant.
#include "compiler/unused.h"

#include <stdio.h>
#include <string.h>

#include "compiler/suggest.h"
#include "io/saved.h"
#include "support/text.h"

Strings unused_names(Context *context, const Checkpoint *checkpoint) {
  Strings names = {0};
  FOR_EACH (stored, checkpoint->tensors) {
    if (!stored->is_named && !snug_saved_is_state(stored->file, stored->tensor->name)) {
      PUSH(context, names, stored->tensor->name);
    }
  }
  return names;
}

static const char *without_digits(Context *context, const char *name) {
  Text text = text_new(context);
  for (; *name; name++) {
    text_append_bytes(&text, name, *name < '0' || *name > '9');
  }
  return text_string(&text);
}

// Checkpoints often carry a counter or a mask for each layer. In a long list, one name stands for
// all that differ from it only in their numbers.
void unused_note(Context *context, const char *origin, Strings unused) {
  enum { MOST_LISTED_SINGLY = 8 };
  Map by_pattern = {0};
  Vector(Strings *) groups = {0};
  FOR_EACH (name, unused) {
    const char *pattern = unused.count > MOST_LISTED_SINGLY ? without_digits(context, name) : name;
    Strings *group = map_get_string(&by_pattern, pattern);
    if (!group) {
      group = NEW(context, Strings);
      map_put_string(context, &by_pattern, pattern, group);
      PUSH(context, groups, group);
    }
    PUSH(context, *group, name);
  }
  Text list = text_new(context);
  FOR_EACH (group, groups) {
    text_format(&list, "%s '%s'", group_at > 0 ? "," : "", group->items[0]);
    if (group->count > 1) {
      text_format(&list, " and %d like it", group->count - 1);
    }
  }
  context_note(context, "note: unused in '%s':%s\n", origin, text_string(&list));
}

static bool is_with_prefix(const char *whole, const char *ending) {
  return strlen(whole) > strlen(ending) && string_ends_with(whole, ending) &&
         whole[strlen(whole) - strlen(ending) - 1] == '.';
}

// A file's names often have one prefix more or fewer than the source's, as in "model.w" for "w".
static const char *nearest(Strings names, const char *wanted) {
  SnugSuggestion suggestion = {.wanted = wanted};
  FOR_EACH (name, names) {
    if (is_with_prefix(name, wanted) || is_with_prefix(wanted, name)) {
      return name;
    }
    snug_suggestion_consider(&suggestion, name);
  }
  return suggestion.best;
}

const char *unused_advice(Context *context, Strings unused, const char *name) {
  const char *near = nearest(unused, name);
  if (near) {
    return string_format(context, "; did you mean '%s'? `from` renames a declaration", near);
  }
  return unused.count > 0 ? suggestion(context, name, unused, "unused tensors") : "";
}

static _Noreturn void refuse(Context *context, const char *origin, Strings found, Strings wanted,
                             bool is_saved_state) {
  enum { MOST_TRIED = 64, MOST_SHOWN = 4 };
  SnugIoError error;
  snug_io_fail(&error, "'%s' names none of the model's weights", origin);
  int shown = 0;
  for (int i = 0; i < wanted.count && i < MOST_TRIED && shown < MOST_SHOWN; i++) {
    const char *near = nearest(found, wanted.items[i]);
    if (near) {
      snug_io_append(&error, "%s '%s' for '%s'", shown++ ? "," : "; it has", near, wanted.items[i]);
    }
  }
  if (shown == 0) {
    snug_io_list(&error, SNUG_NAMES(found.items, found.count), "tensors in it");
    snug_io_list(&error, SNUG_NAMES(wanted.items, wanted.count), "weights in the model");
  }
  snug_io_append(&error, "%s", is_saved_state ? "; --load restores state" : "");
  fail_with_io(context, &error);
}

// A model without weights, once imported, has a file without tensors.
void unused_refuse_whole_files(Context *context, const Checkpoint *checkpoint, Strings wanted) {
  FOR_EACH (origin, checkpoint->origins) {
    Strings found = {0};
    bool is_named = false;
    bool is_saved_state = false;
    FOR_EACH (stored, checkpoint->tensors) {
      if (stored->origin == origin) {
        PUSH(context, found, stored->tensor->name);
        is_named |= stored->is_named;
        is_saved_state |= snug_saved_is_state(stored->file, stored->tensor->name);
      }
    }
    if (!is_named && found.count + wanted.count > 0) {
      refuse(context, origin, found, wanted, is_saved_state);
    }
  }
}
