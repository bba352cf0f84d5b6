/* How many cores the process may keep busy. */
#ifndef NEAP_CORE_CORES_H
#define NEAP_CORE_CORES_H

/* The cores in the affinity mask, or the cgroup's quota if that is less. */
int usable_cores(void);

/* The tightest quota, in whole cores, of `group` and its ancestors in the cgroup tree mounted at `root`.
 * INT_MAX if there is none. */
int cgroup_cores(const char *root, const char *group);

#endif
