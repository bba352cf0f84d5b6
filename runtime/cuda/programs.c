/* A hash table of the kernels that have been loaded. It only grows, so finding one takes no lock. */
#include "runtime/cuda/programs.h"

#include <stdio.h>

#include "runtime/core/heap.h"
#include "runtime/cuda/compile.h"
#include "runtime/cuda/disk_cache.h"
#include "runtime/cuda/gpu.h"

/* Nothing is unloaded, because queued work or a captured graph may use it. So generated programs are bounded.
 */
enum { BUCKETS = 1024, MOST_GENERATED = 2048 };

typedef struct loaded {
    const struct loaded *next;
    program code;
    const char *entry;
    driver_module module;
    driver_function function;
    char variant[]; /* that `code` points to */
} loaded;

static _Atomic(const loaded *) buckets[BUCKETS];
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static long generated; /* under `loading` */

static const char *variant_of(const program *code) {
    return code->variant ? code->variant : "";
}

static size_t bucket_of(const program *code) {
    uint64_t hash = digest(digest(0, code->file), variant_of(code));
    for (int i = 0; i < PROGRAM_DTYPES; i++)
        hash = hash * NEAP_DTYPE_COUNT + code->dtypes[i];
    return hash % BUCKETS;
}

/* A NULL `entry` finds any of the program's. */
static const loaded *find(const program *code, const char *entry) {
    const loaded *own = buckets[bucket_of(code)];
    while (own && (memcmp(own->code.dtypes, code->dtypes, sizeof code->dtypes) != 0 ||
                   strcmp(own->code.file, code->file) != 0 ||
                   strcmp(variant_of(&own->code), variant_of(code)) != 0 ||
                   (entry && strcmp(own->entry, entry) != 0)))
        own = own->next;
    return own;
}

static neap_status load_module(const program *code, driver_module *out) {
    char source[LONGEST_VARIANT + 512];
    int used = snprintf(source, sizeof source, "#define VARIANT %s\n#define DTYPE_0_IS_FLOAT %d\n",
                        variant_of(code), dtype_is_float(code->dtypes[0]));
    for (int i = 0; i < PROGRAM_DTYPES; i++)
        used +=
            snprintf(source + used, sizeof source - used, "#define DTYPE_%d %d\n", i, (int)code->dtypes[i]);
    (void)snprintf(source + used, sizeof source - used, "#include \"kernels/nvrtc/%s.cu\"\n", code->file);
    return module_from_source(source, code->file, true, out);
}

static neap_status load(const program *code, const char *entry, loaded *fresh) {
    const loaded *sibling = find(code, nullptr);
    *fresh = (loaded){buckets[bucket_of(code)], *code, entry, sibling ? sibling->module : nullptr, nullptr};
    fresh->code.variant = memcpy(fresh->variant, variant_of(code), strlen(variant_of(code)) + 1);
    if (!sibling)
        TRY(load_module(code, &fresh->module));
    const neap_status status =
        gpu_check(driver.find_function(&fresh->function, fresh->module, entry), "loading a kernel");
    if (status && !sibling)
        driver.unload_module(fresh->module);
    return status;
}

static long most_generated(void) {
    const char *setting = getenv("NEAP_CUDA_FUSED_PROGRAMS");
    return setting && *setting ? strtol(setting, nullptr, 10) : MOST_GENERATED;
}

static neap_status add(const program *code, const char *entry) {
    if (code->is_generated && generated >= most_generated())
        return NEAP_NO_MEMORY;
    loaded *fresh = heap_alloc(1, sizeof *fresh + strlen(variant_of(code)) + 1);
    const neap_status status = fresh ? load(code, entry, fresh) : NEAP_NO_MEMORY;
    if (status) {
        free(fresh);
        return status;
    }
    generated += code->is_generated;
    buckets[bucket_of(code)] = fresh;
    return NEAP_OK;
}

neap_status program_function(const program *code, const char *entry, driver_function *out) {
    const loaded *found;
    while (!(found = find(code, entry))) {
        pthread_mutex_lock(&loading);
        const neap_status status = find(code, entry) ? NEAP_OK : add(code, entry);
        pthread_mutex_unlock(&loading);
        TRY(status);
    }
    *out = found->function;
    return NEAP_OK;
}
