/* Named handles: objects that any context of the process can find. */
#include <pthread.h>
#include <search.h>
#include <string.h>

#include "runtime/core/heap.h"
#include "runtime/graph/recorder.h"
#include "runtime/resources/object.h"

typedef struct named {
    const char *name; /* follows the structure */
    neap_object object;
} named;

static void *names; /* a tsearch tree of `named` */
static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const named *)a)->name, ((const named *)b)->name);
}

static void lock_names(void) {
    pthread_mutex_lock(&names_lock);
}

static void unlock_names(void) {
    pthread_mutex_unlock(&names_lock);
}

/* A forked child has only the thread that forked, so no other may hold the lock at that moment. */
static void guard_forks(void) {
    pthread_atfork(lock_names, unlock_names, unlock_names);
}

static named *lock_and_find(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    lock_names();
    named **found = tfind(&(named){.name = name}, &names, compare_names);
    return found ? *found : nullptr;
}

static void named_free(named *entry) {
    if (entry)
        neap_object_release(entry->object);
    free(entry);
}

static neap_status check_alike(const named *taken, neap_object offered) {
    const object_description there = object_describe(taken->object), here = object_describe(offered);
    if (strcmp(there.text, here.text) == 0)
        return NEAP_OK;
    return invalid("the name '%.60s' is taken by %s, but this is %s", taken->name, there.text, here.text);
}

/* `*fresh` becomes NULL if it went into the tree. */
static neap_status settle(neap_context *context, named **fresh, neap_object *out) {
    const named *taken = lock_and_find((*fresh)->name);
    neap_object shared = {NEAP_OBJECT_NONE, {nullptr}};
    neap_status status = taken ? check_alike(taken, (*fresh)->object) : NEAP_OK;
    if (!status)
        status = object_share(context, (taken ? taken : *fresh)->object, &shared);
    if (!status && !taken) {
        if (!heap_should_fail() && tsearch(*fresh, &names, compare_names))
            *fresh = nullptr;
        else
            status = neap_fail(NEAP_NO_MEMORY, "out of memory for another name");
    }
    unlock_names();
    if (status)
        neap_object_release(shared);
    else
        *out = shared;
    return status;
}

neap_status neap_publish(neap_context *context, const char *name, neap_object object, neap_object *out) {
    if (object.kind == NEAP_OBJECT_TENSOR && object.as.tensor && neap_is_lent(object.as.tensor))
        return invalid(
            "publish: the tensor's memory is lent, and could be revoked under another thread (clone it)");
    TRY(error_in("publish", settle_all(context)));
    const size_t size = strlen(name) + 1;
    named *fresh = heap_alloc(1, sizeof *fresh + size);
    if (!fresh)
        return error_in("publish", NEAP_NO_MEMORY);
    fresh->name = memcpy(fresh + 1, name, size);
    neap_status status = object_share(context, object, &fresh->object);
    if (!status)
        status = settle(context, &fresh, out);
    named_free(fresh);
    return error_in("publish", status);
}

neap_status neap_lookup(neap_context *context, const char *name, neap_object *out) {
    const named *found = lock_and_find(name);
    *out = neap_object_of(NEAP_OBJECT_NONE, nullptr);
    const neap_status status = found ? object_share(context, found->object, out) : NEAP_OK;
    unlock_names();
    return error_in("lookup", status);
}

bool neap_unpublish(const char *name) {
    named *found = lock_and_find(name);
    const bool was_taken = found && tdelete(found, &names, compare_names);
    unlock_names();
    named_free(found);
    return was_taken;
}
