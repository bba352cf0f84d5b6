/* Compiles a program with g++ into a shared object, in a temporary folder. */
#include "spec/emulator/nvrtc/program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef EMULATOR_HAS_GOLD
#define LINKER_OPTION "-fuse-ld=gold"
#else
#define LINKER_OPTION "-fuse-ld=bfd"
#endif

/* The folder of this library, which also holds the driver and the prelude. */
static char home[PATH_MAX];

/* At load time, since the path may be relative to a directory that the process later leaves. */
__attribute__((constructor)) static void find_home(void) {
    Dl_info library;
    if (dladdr(home, &library) && realpath(library.dli_fname, home))
        *strrchr(home, '/') = 0;
}

/* Makes the folders in the name too. */
static FILE *create_file(const char *folder, const char *name) {
    char *path = formatted("%s/%s", folder, name);
    for (char *slash = strchr(path + strlen(folder) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    free(path);
    return file;
}

/* The contents end in a zero that is not counted. NULL if the file cannot be read. */
static char *read_file(const char *folder, const char *name, size_t *bytes) {
    char *path = formatted("%s/%s", folder, name), *contents = nullptr;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return nullptr;
    struct stat status;
    if (fstat(fileno(file), &status) == 0) {
        contents = zeroed(status.st_size + 1);
        *bytes = fread(contents, 1, status.st_size, file);
    }
    (void)fclose(file);
    return contents;
}

/* Messages give the name that the program knows, not the path. */
static bool write_source(const char *folder, const char *path, const char *before, const char *name,
                         const char *text) {
    FILE *file = create_file(folder, path);
    if (!file)
        return false;
    (void)fprintf(file, "%s#line 1 \"", before);
    for (; *name; name++)
        (void)fputc(strchr("\"\\\n", *name) ? '_' : *name, file);
    (void)fprintf(file, "\"\n%s\n", text);
    return fclose(file) == 0;
}

static bool write_sources(const char *folder, nvrtcProgram program, const char *macros) {
    bool written = write_source(folder, "main/source.cu", macros, program->name, program->source);
    for (int i = 0; i < program->header_count && written; i++) {
        const char *name = program->header_names[i];
        char *path = formatted("include/%s", name);
        written = !strstr(name, "../") && write_source(folder, path, "", name, program->headers[i]);
        free(path);
    }
    return written;
}

/* A sanitizer that is preloaded into the host has no business in the compiler. */
static char **compiler_environment(void) {
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **environment = zeroed((count + 2) * sizeof *environment);
    environment[kept++] = "TMPDIR=.";
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], "PATH=", strlen("PATH=")) == 0)
            environment[kept++] = environ[i];
    return environment;
}

static nvrtcResult run_compiler(const char *folder, const char *const *command, FILE *log) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    char **environment = compiler_environment();
    pid_t child;
    int status = 0,
        error = posix_spawnp(&child, command[0], &actions, nullptr, (char **)command, environment);
    free(environment);
    posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(child, &status, 0) < 0)
        error = errno == EINTR ? 0 : errno;
    if (error) {
        (void)fprintf(log, "CUDA emulator: cannot run %s: %s\n", command[0], strerror(error));
        return NVRTC_ERROR_INTERNAL_ERROR;
    }
    if (status == 0)
        return NVRTC_SUCCESS;
    size_t bytes;
    char *messages = read_file(folder, "log", &bytes);
    (void)fprintf(log, "CUDA emulator: %s says:\n%s", command[0], messages ? messages : "");
    free(messages);
    return NVRTC_ERROR_COMPILATION;
}

static nvrtcResult preprocess(const char *folder, FILE *log) {
    char *prelude = formatted("%s/device/prelude.h", home);
    const char *const command[] = {
        "g++",       "-E",       "-xc++", "-std=c++17",     "-w", "-undef",  "-nostdinc",
        "-Iinclude", "-include", prelude, "main/source.cu", "-o", "cuda.ii", nullptr};
    const nvrtcResult result = run_compiler(folder, command, log);
    free(prelude);
    return result;
}

static bool rewrite(const char *folder) {
    size_t bytes;
    char *source = read_file(folder, "cuda.ii", &bytes);
    FILE *out = source ? create_file(folder, "host.ii") : nullptr;
    if (out)
        rewrite_cuda(source, out);
    free(source);
    return out && fclose(out) == 0;
}

/* The sanitizer options make g++ call a function before each access, and driver/access.c has those functions.
 * They are renamed so that a real sanitizer in the host does not answer instead.
 *
 * The checks take most of a kernel's time, so -Og runs as fast as -O1, and it compiles in half the time. */
static nvrtcResult compile_and_link(const char *folder, FILE *log) {
    char *driver = formatted("%s/libcuda.so.1", home);
    // clang-format off
    const char *const command[] = {
        "g++", "-std=c++17", "-w", "-fmax-errors=5", "-fno-diagnostics-show-caret", "-pipe", "-Og",
        "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti",
        "-fno-threadsafe-statics", "-fno-asynchronous-unwind-tables", "-fno-stack-protector",
#ifdef __x86_64__
        "-mstringop-strategy=libcall", /* each thread copies the parameters, and `rep movs` is slow to start */
#endif
        "-fPIC", "-fno-plt", "-fvisibility=hidden", "-fno-gnu-unique",
        "-fsanitize=kernel-address,alignment,bounds", "-fno-sanitize-recover=alignment,bounds",
        "--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0",
        "-Wl,--wrap=__asan_load1_noabort,--wrap=__asan_load2_noabort,--wrap=__asan_load4_noabort",
        "-Wl,--wrap=__asan_load8_noabort,--wrap=__asan_load16_noabort,--wrap=__asan_loadN_noabort",
        "-Wl,--wrap=__asan_store1_noabort,--wrap=__asan_store2_noabort,--wrap=__asan_store4_noabort",
        "-Wl,--wrap=__asan_store8_noabort,--wrap=__asan_store16_noabort,--wrap=__asan_storeN_noabort",
        "-Wl,--wrap=__asan_handle_no_return,--wrap=__ubsan_handle_type_mismatch_v1_abort",
        "-Wl,--wrap=__ubsan_handle_out_of_bounds_abort",
        "-shared", "-nostdlib", "-fno-use-linker-plugin", LINKER_OPTION, "-Wl,-z,defs",
        "host.ii", driver, "-l:libm.so.6", "-l:libc.so.6", "-lgcc", "-o", "kernels.so", nullptr};
    // clang-format on
    const nvrtcResult result = run_compiler(folder, command, log);
    free(driver);
    return result;
}

static nvrtcResult cannot_use(const char *folder, FILE *log) {
    (void)fprintf(log, "CUDA emulator: cannot keep the program's files in %s\n", folder);
    return NVRTC_ERROR_INTERNAL_ERROR;
}

static nvrtcResult compile_in(const char *folder, nvrtcProgram program, const char *macros,
                              image_contents *contents, FILE *log) {
    if (!write_sources(folder, program, macros))
        return cannot_use(folder, log);
    nvrtcResult result = preprocess(folder, log);
    if (!result)
        result = rewrite(folder) ? compile_and_link(folder, log) : cannot_use(folder, log);
    if (result)
        return result;
    contents->object = (unsigned char *)read_file(folder, "kernels.so", &contents->object_bytes);
    return contents->object ? NVRTC_SUCCESS : cannot_use(folder, log);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

nvrtcResult host_compile(nvrtcProgram program, const char *macros, image_contents *contents, FILE *log) {
    char *folder = formatted("%s/neap-emulator-XXXXXX", temporary_directory());
    nvrtcResult result;
    if (mkdtemp(folder)) {
        result = compile_in(folder, program, macros, contents, log);
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    } else {
        result = cannot_use(folder, log);
    }
    free(folder);
    return result;
}
