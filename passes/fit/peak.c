// Finds the call sites at which smaller tiles might lower a plan's peak, and chooses among them.
//
// Those with the largest buffers go first. A site that does not shrink when its level rises may
// never do so, and would only grow slower. So it falls back in the queue, and is tried again with a
// longer stride, apart from the others: a move must not hide a useless part behind a useful one.
#include "passes/fit/fit.h"
#include "support/sizes.h"

enum {
  LONGEST_LIFE = 256, // In steps. No region reaches much further.
  NEAR_PEAK = 4,    // A buffer is at the peak if it comes within so many times its own size of it.
  SIZE_CLASS = 4,   // One move takes the sites within this factor of the first.
  SETBACK_BITS = 3, // Each failure makes a site count as 8 times smaller.
};

// Finding

typedef struct SiteUse {
  PeakSite peak;
  int64_t lasting_bytes; // Of its largest buffer that is not short-lived.
  int order;
} SiteUse;

typedef struct SiteFinder {
  const Program *program;
  Context *context;
  Map by_site;
  Vector(SiteUse *) uses;
} SiteFinder;

static bool is_lasting(const Buffer *buffer) {
  return buffer->last_step - buffer->first_step > LONGEST_LIFE;
}

int64_t transient_bytes(const Program *program) {
  int64_t bytes = working_bytes(&program->plan) - program->plan.port_bytes;
  FOR_EACH (buffer, program->arena_peak) {
    bytes -= is_lasting(buffer) ? buffer->bytes : 0;
  }
  return bytes;
}

// The bytes of the space that are live at each step of the routine.
static int64_t *live_bytes(Context *context, const Routine *routine, Space space) {
  int count = 0;
  FOR_EACH (buffer, routine->buffers) {
    count = (int)size_max(count, buffer->last_step + 2);
  }
  int64_t *live = NEW_ARRAY(context, int64_t, count);
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == space) {
      live[buffer->first_step] += buffer->bytes;
      live[buffer->last_step + 1] -= buffer->bytes;
    }
  }
  for (int step = 1; step < count; step++) {
    live[step] += live[step - 1];
  }
  return live;
}

static SiteUse *use_of(SiteFinder *finder, CallSite site) {
  SiteUse *use = map_get_bytes(&finder->by_site, &site, sizeof site);
  if (!use) {
    use = NEW(finder->context, SiteUse);
    *use = (SiteUse){{site, 0}, .order = finder->uses.count};
    map_put_bytes(finder->context, &finder->by_site, &site, sizeof site, use);
    PUSH(finder->context, finder->uses, use);
  }
  return use;
}

// The program has `copies` of the space, and at most `peak` bytes are live in one.
static void add_space(SiteFinder *finder, const Routine *routine, Space space, int64_t peak,
                      int copies) {
  const int64_t *live = live_bytes(finder->context, routine, space);
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space != space || buffer->first_step == 0) {
      continue;
    }
    SiteUse *use = use_of(finder, call_site_of(buffer->location));
    int64_t bytes = size_multiply(buffer->bytes, copies);
    if (is_lasting(buffer)) {
      use->lasting_bytes = size_max(use->lasting_bytes, bytes);
      continue;
    }
    for (int step = buffer->first_step; step <= buffer->last_step; step++) {
      if ((peak - live[step]) / NEAR_PEAK < buffer->bytes) {
        use->peak.bytes = size_max(use->peak.bytes, bytes);
        break;
      }
    }
  }
}

static int64_t bytes_of(Buffers buffers) {
  int64_t bytes = 0;
  FOR_EACH (buffer, buffers) {
    bytes = size_add(bytes, buffer->bytes);
  }
  return bytes;
}

static int compare_uses(const void *first, const void *second) {
  const SiteUse *a = *(SiteUse *const *)first;
  const SiteUse *b = *(SiteUse *const *)second;
  int order = size_compare(b->peak.bytes, a->peak.bytes);
  return order ? order : a->order - b->order;
}

// A site that keeps as much for long, as a layer does for its gradient, is for `recompute` first.
PeakSites peak_sites(const Program *program) {
  SiteFinder finder = {.program = program, .context = program->module->context};
  FOR_EACH (routine, program->routines) {
    add_space(&finder, routine, SPACE_ARENA, bytes_of(program->arena_peak), 1);
    add_space(&finder, routine, SPACE_THREAD, bytes_of(program->thread_peak),
              program->target.max_threads);
  }
  SORT(finder.uses, compare_uses);
  PeakSites sites = {0};
  FOR_EACH (use, finder.uses) {
    if (use->peak.bytes > use->lasting_bytes) {
      PUSH(finder.context, sites, use->peak);
    }
  }
  return sites;
}

// Choosing

static int failures_of(const SiteHistory *history, CallSite site) {
  const int *failures = map_get_bytes(&history->by_site, &site, sizeof site);
  return failures ? *failures : 0;
}

static LocalLevel *local_level(const Levels *levels, CallSite site) {
  for (int i = 0; i < levels->local.count; i++) {
    if (levels->local.items[i].site == site) {
      return &levels->local.items[i];
    }
  }
  return NULL;
}

// The level to try at the site, or 0 if the last has been tried.
static int next_level(const SiteHistory *history, const Levels *levels, CallSite site) {
  const LocalLevel *own = local_level(levels, site);
  int level = (int)size_max(levels->of[DIAL_TILES], own ? own->tiles : 0);
  int stride = 1 << failures_of(history, site);
  int last = all_dials[DIAL_TILES].last_level;
  return level + stride / 2 < last ? (int)size_min(level + stride, last) : 0;
}

static int64_t rank_of(const SiteHistory *history, const Levels *levels, PeakSite site) {
  return next_level(history, levels, site.site) > 0
             ? site.bytes >> (SETBACK_BITS * failures_of(history, site.site))
             : 0;
}

PeakSites sites_to_shrink(const SiteHistory *history, const Levels *levels, PeakSites peak,
                          int64_t least_bytes) {
  int64_t best = 0;
  int failures = 0;
  FOR_EACH (site, peak) {
    if (rank_of(history, levels, site) > best) {
      best = rank_of(history, levels, site);
      failures = failures_of(history, site.site);
    }
  }
  PeakSites chosen = {0};
  for (int i = 0; best > least_bytes / SIZE_CLASS && i < peak.count; i++) {
    PeakSite site = peak.items[i];
    if (rank_of(history, levels, site) > best / SIZE_CLASS &&
        failures_of(history, site.site) == failures) {
      PUSH(history->context, chosen, site);
    }
  }
  return chosen;
}

Levels levels_with_sites_raised(const SiteHistory *history, Levels levels, PeakSites chosen) {
  Levels raised = levels;
  raised.local.items =
      COPY_ARRAY(history->context, LocalLevel, levels.local.items, levels.local.count);
  raised.local.capacity = levels.local.count;
  FOR_EACH (site, chosen) {
    if (!local_level(&raised, site.site)) {
      PUSH(history->context, raised.local, (LocalLevel){site.site, 0});
    }
    local_level(&raised, site.site)->tiles = next_level(history, &levels, site.site);
  }
  return raised;
}

void history_add(SiteHistory *history, PeakSites chosen, PeakSites after) {
  FOR_EACH (site, chosen) {
    int failures = 0;
    FOR_EACH (later, after) {
      if (later.site == site.site && later.bytes >= site.bytes) {
        failures = failures_of(history, site.site) + 1;
      }
    }
    map_put_bytes(history->context, &history->by_site, &site.site, sizeof site.site,
                  COPY_ARRAY(history->context, int, &failures, 1));
  }
}
