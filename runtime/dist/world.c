/* The team that a launcher started. Only then is the MPI module looked for. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/dist/agreement.h"
#include "runtime/dist/mpi/module.h"

static struct {
    pthread_mutex_t lock;
    bool was_opened; /* MPI can start only once */
    const char *failure;
    neap_transport transport;
    neap_team *_Atomic team;
} world = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Open MPI's mpirun gives the count, as do launchers that speak PMI. Those that speak PMIx give only a rank.
 */
static bool has_company(void) {
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    size = size ? size : getenv("PMI_SIZE");
    return size ? strcmp(size, "1") != 0 : getenv("PMIX_RANK") != nullptr;
}

/* Of the executable or library that holds this code, whatever links or relative path led to it. */
static bool find_own_folder(char *folder, size_t capacity) {
    const uintptr_t own = (uintptr_t)find_own_folder;
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX + 128], *rest;
    bool found = false;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): other threads must wait for MPI anyway
    while (maps && !found && fgets(line, sizeof line, maps)) {
        const char *path = strchr(line, '/');
        if (path && strtoull(line, &rest, 16) <= own && own < strtoull(rest + 1, nullptr, 16))
            found = snprintf(folder, capacity, "%.*s", (int)(strrchr(path, '/') - path), path) >= 0;
    }
    if (maps)
        (void)fclose(maps);
    return found;
}

/* Beside the library; and from the executable, in a prefix or a LuaRocks tree. */
static bool find_module_nearby(char *path, size_t capacity) {
    static const char *const places[] = {".", "../lib", "../lib64", "../lib/lua/5.1", nullptr};
    char folder[PATH_MAX];
    if (!find_own_folder(folder, sizeof folder))
        return false;
    for (const char *const *place = places; *place; place++)
        if (snprintf(path, capacity, "%s/%s/" MPI_MODULE_FILE, folder, *place) > 0 && access(path, F_OK) == 0)
            return true;
    return false;
}

static neap_status load_module(void **module) {
    char path[PATH_MAX + 64];
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the kernel says which folder holds this code
    *module = dlopen(find_module_nearby(path, sizeof path) ? path : MPI_MODULE_FILE, RTLD_NOW | RTLD_LOCAL);
    if (*module)
        return NEAP_OK;
    return neap_fail(NEAP_IO,
                     "this process is one of several ranks, but neap's MPI module cannot be loaded (install "
                     "Open MPI's headers, and build neap again): %s",
                     dlerror());
}

static bool leave(void) {
    return world.team && team_leave(world.team);
}

static neap_status open_world(void) {
    if (!world.was_opened) {
        void *module;
        TRY(load_module(&module));
        typeof(neap_mpi_open) *open = (typeof(neap_mpi_open) *)dlsym(module, "neap_mpi_open");
        world.failure = open ? open(leave, &world.transport) : MPI_MODULE_FILE " is not neap's module";
        world.was_opened = true;
    }
    if (world.failure)
        return neap_fail(NEAP_IO, "cannot start MPI: %s", world.failure);
    neap_team *made;
    TRY(neap_team_new(&world.transport, &made));
    world.team = made;
    return NEAP_OK;
}

neap_status neap_team_world(neap_team **out) {
    pthread_mutex_lock(&world.lock);
    const neap_status status = !world.team && has_company() ? open_world() : NEAP_OK;
    pthread_mutex_unlock(&world.lock);
    if (!status)
        *out = world.team;
    return error_in("team_world", status);
}
