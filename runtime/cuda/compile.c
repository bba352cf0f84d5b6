/* Compiles CUDA C with NVRTC, unless the disk has it already. */
#include "runtime/cuda/compile.h"

#include <stdio.h>
#include <string.h>

#include "runtime/core/heap.h"
#include "runtime/cuda/disk_cache.h"
#include "runtime/cuda/gpu.h"

enum { MOST_HEADERS = 96, MOST_ARCHITECTURES = 256, MOST_OPTIONS = 6 };

static struct {
    char option[48];
    bool is_ptx;
    int major, minor; /* of NVRTC */
    int header_count;
    const char *names[MOST_HEADERS], *texts[MOST_HEADERS];
    uint64_t headers_digest;
} target;

static neap_status check_nvrtc(unsigned result) {
    if (result == 0)
        return NEAP_OK;
    return neap_fail(result == OUR_NVRTC_ERROR_OUT_OF_MEMORY ? NEAP_NO_MEMORY : NEAP_DEVICE,
                     "NVRTC failed: %s", nvrtc.error_text(result));
}

static void add_header(const char *name, const char *text) {
    target.names[target.header_count] = name;
    target.texts[target.header_count++] = text;
    target.headers_digest = digest(digest(target.headers_digest, name), text);
}

static void list_headers(void) {
    static const char *const of_libc[] = {"math.h", "stdbool.h", "stddef.h", "stdint.h", "string.h", nullptr};
    target.header_count = 0;
    target.headers_digest = 0;
    for (const char *const *name = of_libc; *name; name++)
        add_header(*name, "#include \"kernels/nvrtc/libc.h\"\n");
    for (const device_source *source = device_sources; source->name && target.header_count < MOST_HEADERS;
         source++)
        add_header(source->name, source->text);
}

/* For a GPU that NVRTC does not know, it makes PTX for the nearest older one, which the driver then compiles.
 */
neap_status choose_target(int architecture) {
    int count, known[MOST_ARCHITECTURES], chosen = 0;
    TRY(check_nvrtc(nvrtc.version(&target.major, &target.minor)));
    TRY(check_nvrtc(nvrtc.count_architectures(&count)));
    if (count < 1 || count > MOST_ARCHITECTURES)
        return neap_fail(NEAP_DEVICE, "NVRTC claims to know %d architectures", count);
    TRY(check_nvrtc(nvrtc.architectures(known)));
    for (int i = 0; i < count && known[i] <= architecture; i++)
        chosen = known[i];
    if (!chosen)
        return neap_fail(NEAP_DEVICE, "the GPU is an sm_%d, but NVRTC %d.%d needs sm_%d or later",
                         architecture, target.major, target.minor, known[0]);
    target.is_ptx = chosen != architecture;
    (void)snprintf(target.option, sizeof target.option, "--gpu-architecture=%s_%d",
                   target.is_ptx ? "compute" : "sm", chosen);
    list_headers();
    return NEAP_OK;
}

static neap_status refuse_source(nvrtc_program compiled) {
    size_t size;
    TRY(check_nvrtc(nvrtc.log_size(compiled, &size)));
    char *log = heap_alloc(size + 1, 1);
    if (!log)
        return NEAP_NO_MEMORY;
    nvrtc.log(compiled, log);
    /* Warnings must not crowd the first error out of the message. */
    const char *start = strstr(log, " error");
    while (start && start > log && start[-1] != '\n')
        start--;
    neap_fail(NEAP_DEVICE, "NVRTC could not compile it:\n%s", start ? start : log);
    free(log);
    return NEAP_DEVICE;
}

static neap_status take_image(nvrtc_program compiled, image *out) {
    TRY(check_nvrtc((target.is_ptx ? nvrtc.ptx_size : nvrtc.cubin_size)(compiled, &out->size)));
    if (!(out->bytes = heap_alloc(out->size, 1)))
        return NEAP_NO_MEMORY;
    return check_nvrtc((target.is_ptx ? nvrtc.ptx : nvrtc.cubin)(compiled, out->bytes));
}

static neap_status compile(const char *source, const char *name, const char *const *options, int count,
                           image *out) {
    nvrtc_program compiled;
    TRY(check_nvrtc(nvrtc.create(&compiled, source, name, target.header_count, target.texts, target.names)));
    const unsigned result = nvrtc.compile(compiled, count, options);
    const neap_status status = result == OUR_NVRTC_ERROR_COMPILATION ? refuse_source(compiled)
                               : result                              ? check_nvrtc(result)
                                                                     : take_image(compiled, out);
    nvrtc.destroy(&compiled);
    return status;
}

/* All that decides the image. NULL if there is no memory. */
static char *key_for(const char *source, const char *const *options, int count) {
    const size_t size = strlen(source) + 128 + count * sizeof target.option;
    char *key = heap_alloc(size, 1);
    if (!key)
        return nullptr;
    int used = snprintf(key, size, "NVRTC %d.%d, headers %016" PRIx64, target.major, target.minor,
                        target.headers_digest);
    for (int i = 0; i < count; i++)
        used += snprintf(key + used, size - used, " %s", options[i]);
    (void)snprintf(key + used, size - used, "\n%s", source);
    return key;
}

static int list_options(bool is_own, const char **options) {
    int count = 0;
    options[count++] = target.option;
    options[count++] = "--std=c++17";
    options[count++] = "--device-int128";
    /* From 12.9 on, NVRTC would keep a second copy in the driver's cache. */
    if (100 * target.major + target.minor >= 1209)
        options[count++] = "--no-cache";
    if (is_own) {
        options[count++] = "--fmad=false";
        options[count++] = "-default-device";
    }
    return count;
}

neap_status module_from_source(const char *source, const char *name, bool is_own, driver_module *out) {
    const char *options[MOST_OPTIONS];
    const int count = list_options(is_own, options);
    char *key = key_for(source, options, count);
    if (!key)
        return NEAP_NO_MEMORY;
    image code = disk_cache_read(key);
    neap_status status = NEAP_OK;
    if (code.bytes && driver.load_module(out, code.bytes) == 0) {
        gpu.cache_hits++;
    } else {
        free(code.bytes);
        code = (image){};
        status = compile(source, name, options, count, &code);
        if (!status) {
            gpu.compiled++;
            disk_cache_write(key, code);
            status = gpu_check(driver.load_module(out, code.bytes), "loading a kernel");
        }
    }
    free(code.bytes);
    free(key);
    return status;
}
