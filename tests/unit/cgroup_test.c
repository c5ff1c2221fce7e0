// The limits of control groups, read from folders that stand for /proc and /sys.
#include "runtime/core/cgroup.h"

#include "runtime/core/host.h"
#include "tests/unit/scratch_folder.h"

#include <sched.h>
#include <sys/stat.h>

#define OTHER_MOUNT "24 1 254:0 / / rw,relatime shared:1 - ext4 /dev/vda rw\n"
#define V2_MOUNT "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw\n"

static void put(const char *path, const char *text) {
  for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
    char *folder = strndup(path, (size_t)(slash - path));
    mkdir(folder, 0700);
    free(folder);
  }
  put_file(path, text, strlen(text));
}

static void put_process(const char *groups, const char *mounts) {
  put("proc/self/cgroup", groups);
  put("proc/self/mountinfo", mounts);
}

static void test_a_quota_rounds_to_the_nearest_core(void **state) {
  (void)state;
  static const struct {
    const char *text;
    int64_t cores;
  } cases[] = {
      {"200000 100000\n", 2},    {"1000 100000\n", 1},
      {"149999 100000\n", 1},    {"150000 100000\n", 2},
      {"39000 10000\n", 4},      {"max 100000\n", INT64_MAX},
      {"", INT64_MAX},           {"100000\n", INT64_MAX},
      {"100000 0\n", INT64_MAX}, {"many cores\n", INT64_MAX},
  };
  put_process("0::/\n", OTHER_MOUNT V2_MOUNT);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    put("sys/fs/cgroup/cpu.max", cases[i].text);
    assert_int_equal(snug_cgroup_cores("."), cases[i].cores);
  }
}

static void test_the_tightest_ancestor_counts(void **state) {
  (void)state;
  put_process("0::/a/b:c/d\n", OTHER_MOUNT V2_MOUNT);
  put("sys/fs/cgroup/a/cpu.max", "300000 100000\n");
  put("sys/fs/cgroup/a/memory.max", "9000000000\n");
  put("sys/fs/cgroup/a/b:c/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/a/b:c/memory.max", "max\n");
  put("sys/fs/cgroup/a/b:c/d/cpu.max", "800000 100000\n");
  put("sys/fs/cgroup/a/b:c/d/memory.max", "5000000000\n");
  put("sys/fs/cgroup/a/sibling/cpu.max", "100000 100000\n");
  put("sys/fs/cpu.max", "100000 100000\n");
  assert_int_equal(snug_cgroup_cores("."), 3);
  assert_int_equal(snug_cgroup_memory("."), 5000000000);
}

static void test_version_1_has_a_hierarchy_for_each_controller(void **state) {
  (void)state;
  put_process("5:cpuset:/other\n4:memory:/small\n3:cpuacct,cpu:/jobs/one\n0::/\n",
              OTHER_MOUNT "31 24 0:27 / /groups/set rw - cgroup cgroup rw,cpuset\n"
                          "32 24 0:28 / /groups/cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n"
                          "33 24 0:29 / /groups/memory rw - cgroup cgroup rw,memory\n" V2_MOUNT);
  put("groups/set/jobs/cpu.cfs_quota_us", "50000\n");
  put("groups/set/jobs/cpu.cfs_period_us", "50000\n");
  put("groups/cpu time/jobs/cpu.cfs_quota_us", "200000\n");
  put("groups/cpu time/jobs/cpu.cfs_period_us", "50000\n");
  put("groups/cpu time/jobs/one/cpu.cfs_quota_us", "-1\n");
  put("groups/cpu time/jobs/one/cpu.cfs_period_us", "100000\n");
  put("groups/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("groups/memory/small/memory.limit_in_bytes", "1048576\n");
  assert_int_equal(snug_cgroup_cores("."), 4);
  assert_int_equal(snug_cgroup_memory("."), 1048576);
}

static void test_a_limit_covers_what_is_used_but_not_caches(void **state) {
  (void)state;
  put_process("0::/pod/box\n", V2_MOUNT);
  put("sys/fs/cgroup/pod/box/memory.max", "1000\n");
  put("sys/fs/cgroup/pod/box/memory.current", "900\n");
  assert_int_equal(snug_cgroup_memory("."), 100);
  put("sys/fs/cgroup/pod/box/memory.stat",
      "anon 200\nfile 650\nshmem 150\ninactive_file 400\nactive_file 100\nslab_reclaimable 30\n");
  assert_int_equal(snug_cgroup_memory("."), 630);
  put("sys/fs/cgroup/pod/memory.max", "5000\n");
  put("sys/fs/cgroup/pod/memory.current", "4900\n");
  put("sys/fs/cgroup/pod/memory.stat", "inactive_file 400\n");
  assert_int_equal(snug_cgroup_memory("."), 500);
  put("proc/meminfo", "MemFree: 9 kB\nMemAvailable:       0 kB\nSwapFree:   1 kB\n");
  assert_int_equal(snug_cgroup_memory("."), 500);
  put("sys/fs/cgroup/pod/memory.current", "5500\n");
  assert_int_equal(snug_cgroup_memory("."), 0);
  put_process("0::/\n", V2_MOUNT);
  assert_int_equal(snug_cgroup_memory("."), 1024);
}

static void test_version_1_counts_descendants_and_unseen_ancestors(void **state) {
  (void)state;
  put_process("4:memory:/box\n", "33 24 0:29 /box /memory rw - cgroup cgroup rw,memory\n");
  put("memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("memory/memory.usage_in_bytes", "900\n");
  assert_int_equal(snug_cgroup_memory("."), INT64_MAX);
  put("memory/memory.kmem.usage_in_bytes", "20\n");
  put("memory/memory.stat", "inactive_file 1\nactive_file 1\nhierarchical_memory_limit 1000\n"
                            "total_cache 700\ntotal_inactive_file 400\ntotal_active_file 100\n");
  assert_int_equal(snug_cgroup_memory("."), 620);
  put("memory/memory.usage_in_bytes", "300\n");
  assert_int_equal(snug_cgroup_memory("."), 1000);
}

static void test_a_mount_may_show_only_a_part(void **state) {
  (void)state;
  put("sys/fs/cgroup/cpu.max", "600000 100000\n");
  put("sys/fs/cgroup/inner/cpu.max", "500000 100000\n");
  const char *mounts = "30 24 0:26 /box/7 /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n";
  put_process("0::/box/7\n", mounts);
  assert_int_equal(snug_cgroup_cores("."), 6);
  put_process("0::/box/7/inner\n", mounts);
  assert_int_equal(snug_cgroup_cores("."), 5);
  put_process("0::/box/77\n", mounts);
  assert_int_equal(snug_cgroup_cores("."), INT64_MAX);
  put_process("0::/../elsewhere\n", V2_MOUNT);
  assert_int_equal(snug_cgroup_cores("."), INT64_MAX);
}

static void test_what_cannot_be_read_sets_no_limit(void **state) {
  (void)state;
  assert_int_equal(snug_cgroup_cores("."), INT64_MAX);
  put_process("\n0\n0:\n0::/\n", "\n1 2\n1 2 3 / /a b - \n1 2 3 / /a b - cgroup2\n" V2_MOUNT);
  assert_int_equal(snug_cgroup_cores("."), INT64_MAX);
  assert_int_equal(snug_cgroup_memory("."), INT64_MAX);
}

static void test_the_cores_follow_the_affinity(void **state) {
  (void)state;
  cpu_set_t all;
  assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
  assert_in_range(snug_host_cores(), 1, CPU_COUNT(&all));
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  assert_int_equal(snug_host_cores(), 1);
  assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_IN_FOLDER(test_a_quota_rounds_to_the_nearest_core),
      TEST_IN_FOLDER(test_the_tightest_ancestor_counts),
      TEST_IN_FOLDER(test_version_1_has_a_hierarchy_for_each_controller),
      TEST_IN_FOLDER(test_a_limit_covers_what_is_used_but_not_caches),
      TEST_IN_FOLDER(test_version_1_counts_descendants_and_unseen_ancestors),
      TEST_IN_FOLDER(test_a_mount_may_show_only_a_part),
      TEST_IN_FOLDER(test_what_cannot_be_read_sets_no_limit),
      cmocka_unit_test(test_the_cores_follow_the_affinity),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
