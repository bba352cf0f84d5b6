/* Opens NVIDIA's libraries, wherever the system's loader finds them. They are never closed. */
#include "runtime/cuda/libraries.h"

#include <dlfcn.h>
#include <stdio.h>

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

driver_calls driver;
nvrtc_calls nvrtc;
blas_calls blas;

/* The newest toolkit whose code the driver can run. */
static int usable_cuda;

typedef struct symbol {
    const char *name;
    void **pointer;
} symbol;

static neap_status load(const char *file, const symbol *symbols) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    bool found = library != nullptr;
    for (; found && symbols->name; symbols++)
        found = (*symbols->pointer = dlsym(library, symbols->name)) != nullptr;
    return found ? NEAP_OK : neap_fail(NEAP_DEVICE, "%s", dlerror());
}

static neap_status load_from_toolkit(const char *title, const char *stem, const symbol *symbols) {
    char reasons[600] = "";
    for (int major = usable_cuda, used = 0; major >= OLDEST_CUDA; major--) {
        char file[32];
        (void)snprintf(file, sizeof file, "%s.so.%d", stem, major);
        if (load(file, symbols) == NEAP_OK)
            return NEAP_OK;
        used += snprintf(reasons + used, sizeof reasons - used, "%s%.280s", used ? "; " : "",
                         neap_last_error_detail());
    }
    return neap_fail(NEAP_DEVICE,
                     "%s was not found: put the CUDA toolkit's libraries in LD_LIBRARY_PATH (%s)", title,
                     reasons);
}

#define DRIVER_SYMBOL(result, name, symbol, parameters) {#symbol, (void **)&driver.name},
#define NVRTC_SYMBOL(result, name, symbol, parameters) {#symbol, (void **)&nvrtc.name},
#define BLAS_SYMBOL(result, name, symbol, parameters) {#symbol, (void **)&blas.name},

neap_status load_driver(void) {
    if (load("libcuda.so.1", (const symbol[]){DRIVER_CALLS(DRIVER_SYMBOL){}}))
        return neap_fail(NEAP_DEVICE, "there is no NVIDIA driver (%s)", neap_last_error_detail());
    load("libcuda.so.1", (const symbol[]){NEWER_DRIVER_CALLS(DRIVER_SYMBOL){}});
    int version = 0;
    if (driver.version(&version) || version / 1000 < OLDEST_CUDA)
        return neap_fail(NEAP_DEVICE, "the NVIDIA driver is for CUDA %d.%d, but neap needs %d or later",
                         version / 1000, version % 1000 / 10, OLDEST_CUDA);
    usable_cuda = version / 1000 < NEWEST_CUDA ? version / 1000 : NEWEST_CUDA;
    return NEAP_OK;
}

neap_status load_nvrtc(void) {
    return load_from_toolkit("NVRTC", "libnvrtc", (const symbol[]){NVRTC_CALLS(NVRTC_SYMBOL){}});
}

neap_status load_blas(void) {
    return load_from_toolkit("cuBLAS", "libcublas", (const symbol[]){BLAS_CALLS(BLAS_SYMBOL){}});
}
