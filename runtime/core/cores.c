/* Reads the affinity mask and the cgroup quota. */
#include "runtime/core/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/layout.h"

enum { MAX_LINE = 512 };

/* The first two numbers of a file. What is missing or not a number reads as 0. */
static void read_numbers(const char *root, const char *group, const char *name, int64_t *numbers) {
    char path[2 * MAX_LINE], line[MAX_LINE] = "", *rest;
    (void)snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        (void)fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, nullptr, 10);
}

/* Version 2 keeps "quota period" or "max period" in one file; version 1 has a file for each, and -1 for none.
 */
static int64_t own_quota(const char *root, const char *group) {
    int64_t quota[2], period[2];
    read_numbers(root, group, "cpu.max", quota);
    if (quota[0] <= 0) {
        read_numbers(root, group, "cpu.cfs_quota_us", quota);
        read_numbers(root, group, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? ceil_div(quota[0], quota[1]) : INT_MAX;
}

int cgroup_cores(const char *root, const char *group) {
    char ancestor[MAX_LINE], *cut;
    (void)snprintf(ancestor, sizeof ancestor, "%s", group);
    int64_t cores = own_quota(root, ancestor);
    while ((cut = strrchr(ancestor, '/'))) {
        *cut = '\0';
        cores = min_i64(cores, own_quota(root, ancestor));
    }
    return (int)min_i64(cores, INT_MAX);
}

int usable_cores(void) {
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[MAX_LINE];
    /* Lines are "id:controllers:group", with no controllers for version 2. */
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            cores = min_i64(cores, cgroup_cores("/sys/fs/cgroup", group));
        else if (group && (strstr(line, ":cpu,") || strstr(line, ":cpu:") || strstr(line, ",cpu:")))
            cores = min_i64(cores, cgroup_cores("/sys/fs/cgroup/cpu", group));
    }
    if (groups)
        (void)fclose(groups);
    return (int)max_i64(cores, 1);
}
