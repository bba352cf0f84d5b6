/* Modules: loads the shared object in an image, and finds its kernels and variables. */
#include "spec/emulator/driver/driver.h"
#include "spec/emulator/image.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

static module *modules;

/* A cubin runs on later devices of its own generation, and PTX on any later device. */
static CUresult check_compatible(const image_contents *contents) {
    const int architecture = contents->architecture;
    if (contents->is_ptx) {
        if (driver_version() < CUDA_VERSION)
            return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
        return architecture <= gpu.capability ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
    }
    if (driver_version() / 1000 < CUDA_VERSION / 1000)
        return CUDA_ERROR_INVALID_IMAGE;
    const bool runs = architecture / 10 == gpu.capability / 10 && architecture <= gpu.capability;
    return runs ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

/* The loader would take a second file of the same name for the first, so the name holds a serial number. */
static void *open_library(const image_contents *contents) {
    static unsigned serial;
    char *path = formatted("%s/neap-emulator-%u-XXXXXX", temporary_directory(), serial++);
    void *library = nullptr;
    const int file = mkstemp(path);
    if (file >= 0) {
        if (write(file, contents->object, contents->object_bytes) == (ssize_t)contents->object_bytes)
            library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        close(file);
        unlink(path);
    }
    if (!library) {
        const char *reason = dlerror();
        report("cannot load a module from %s: %s", path, reason ? reason : "it cannot be written");
    }
    free(path);
    return library;
}

static void add_symbols(module *m, uintptr_t base, const Elf64_Shdr *table, const char *names) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)(m->object + table->sh_offset);
    const size_t count = table->sh_size / sizeof *symbols;
    m->symbols = zeroed(count * sizeof *m->symbols);
    for (const Elf64_Sym *s = symbols; s < symbols + count; s++)
        if (ELF64_ST_TYPE(s->st_info) == STT_OBJECT && s->st_shndx != SHN_UNDEF && s->st_size) {
            const char *name = names + s->st_name;
            const bool is_shared = strstr(name, "B15emulator_shared");
            m->symbols[m->symbol_count++] =
                (module_symbol){name, {base + s->st_value, s->st_size}, is_shared};
        }
}

static void read_sections(module *m) {
    struct link_map *map;
    dlinfo(m->library, RTLD_DI_LINKMAP, &map);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)m->object;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(m->object + header->e_shoff);
    m->extent.start = map->l_addr;
    for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
        if ((s->sh_flags & SHF_ALLOC) && s->sh_addr + s->sh_size > m->extent.bytes)
            m->extent.bytes = s->sh_addr + s->sh_size;
        if (s->sh_type == SHT_SYMTAB)
            add_symbols(m, map->l_addr, s, (const char *)m->object + sections[s->sh_link].sh_offset);
    }
}

static void destroy_function(void *object) {
    function *f = object;
    free(f->name);
    free(f);
}

static void destroy_module(void *object) {
    module *m = object, **link = &modules;
    while (*link != m)
        link = &(*link)->next;
    *link = m->next;
    handle_close_owned(m);
    dlclose(m->library);
    free(m->symbols);
    free(m->object);
    free(m);
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuModuleLoadData"));
    if (!handle || !image)
        return CUDA_ERROR_INVALID_VALUE;
    image_contents contents;
    if (!image_decode(image, &contents))
        return contents.is_ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_INVALID_IMAGE;
    const CUresult refusal = check_compatible(&contents);
    void *library = refusal ? nullptr : open_library(&contents);
    if (!library) {
        free(contents.object);
        return refusal ? refusal : CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
    }
    module *m = zeroed(sizeof *m);
    *m = (module){.owner = current, .library = library, .object = contents.object, .next = modules};
    modules = m;
    read_sections(m);
    *handle = handle_open(MODULE_HANDLE, m, current, destroy_module);
    return CUDA_SUCCESS;
}

static CUresult find_module(const context *current, CUmodule handle, module **found) {
    *found = handle_find(MODULE_HANDLE, handle);
    return *found && (*found)->owner == current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

/* It does not wait for queued launches, as CUDA does not promise to. They fail when they run. */
CUresult cuModuleUnload(CUmodule handle) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuModuleUnload"));
    module *m;
    TRY(find_module(current, handle, &m));
    handle_close(handle);
    return CUDA_SUCCESS;
}

/* Only the variables in the kernel's own body, whose symbols begin with its name. Those of the functions that
 * it calls cannot be told from other kernels'. */
static unsigned static_shared_bytes(const module *m, const char *kernel_name) {
    char *prefix = formatted("_ZZ%zu%sE", strlen(kernel_name), kernel_name);
    unsigned bytes = 0;
    for (const module_symbol *s = m->symbols; s < m->symbols + m->symbol_count; s++)
        if (s->is_shared && strncmp(s->name, prefix, strlen(prefix)) == 0)
            bytes += s->bytes.bytes;
    free(prefix);
    return bytes;
}

static function *add_function(module *m, const char *name) {
    char *record_name = formatted("emulator_kernel_%s", name);
    const emulator_kernel *kernel = dlsym(m->library, record_name);
    free(record_name);
    if (!kernel)
        return nullptr;
    function *f = zeroed(sizeof *f);
    *f = (function){.name = must(strdup(name)), .home = m, .kernel = kernel, .next = m->functions};
    f->static_shared_bytes = static_shared_bytes(m, name);
    if (f->static_shared_bytes < PLAIN_SHARED_BYTES)
        f->dynamic_shared_limit = PLAIN_SHARED_BYTES - f->static_shared_bytes;
    f->handle = handle_open(FUNCTION_HANDLE, f, m, destroy_function);
    return m->functions = f;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule handle, const char *name) {
    ENTER_CONTEXT(current);
    module *m;
    TRY(find_module(current, handle, &m));
    if (!found || !name)
        return CUDA_ERROR_INVALID_VALUE;
    const function *f = m->functions;
    while (f && strcmp(f->name, name) != 0)
        f = f->next;
    f = f ? f : add_function(m, name);
    if (!f)
        return CUDA_ERROR_NOT_FOUND;
    *found = f->handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *bytes, CUmodule handle, const char *name) {
    ENTER_CONTEXT(current);
    module *m;
    TRY(find_module(current, handle, &m));
    if (!name || (!address && !bytes))
        return CUDA_ERROR_INVALID_VALUE;
    for (const module_symbol *s = m->symbols; s < m->symbols + m->symbol_count; s++)
        if (!s->is_shared && strcmp(s->name, name) == 0) {
            if (address)
                *address = s->bytes.start;
            if (bytes)
                *bytes = s->bytes.bytes;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_NOT_FOUND;
}

bool module_variable_holds(const context *owner, uintptr_t address, size_t bytes) {
    for (const module *m = modules; m; m = m->next)
        if (m->owner == owner && range_holds(m->extent, address, bytes))
            for (const module_symbol *s = m->symbols; s < m->symbols + m->symbol_count; s++)
                if (!s->is_shared && range_holds(s->bytes, address, bytes))
                    return true;
    return false;
}
