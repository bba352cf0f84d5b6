/* Hands each source to the real NVRTC too, which alone knows what CUDA accepts. Its code is thrown away. */
#include "spec/emulator/nvrtc/program.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#define REAL_CALLS(X) \
    X(nvrtcVersion) \
    X(nvrtcCreateProgram) \
    X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcDestroyProgram)
#define POINTER_TO(name) typeof(name) *name;

static struct {
    REAL_CALLS(POINTER_TO)
} real;
static bool real_is_loaded;

/* The real library never frees some of its memory. These exist in a host that is built with a sanitizer. */
__attribute__((weak)) void ignore_leaks(void) __asm__("__lsan_disable");
__attribute__((weak)) void heed_leaks(void) __asm__("__lsan_enable");

/* By its path, because its name alone would find this library. */
static bool load_from(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    bool complete = true;
#define RESOLVE(name) complete &= (real.name = dlsym(library, #name)) != nullptr;
    REAL_CALLS(RESOLVE)
    /* Another copy of the emulator would lack this call. */
    return complete && dlsym(library, "nvrtcAddNameExpression");
}

static bool load_from_toolkit(const char *root) {
    static const char *const folders[] = {"lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"};
    bool loaded = false;
    for (int version = 13; root && version >= 12; version--)
        for (size_t i = 0; i < COUNT(folders) && !loaded; i++) {
            char *path = formatted("%s/%s/libnvrtc.so.%d", root, folders[i], version);
            loaded = load_from(path);
            free(path);
        }
    return loaded;
}

static void load(void) {
    const char *chosen = setting("NEAP_EMULATOR_NVRTC");
    if (ignore_leaks)
        ignore_leaks();
    if (chosen)
        real_is_loaded = load_from(chosen);
    else
        real_is_loaded = load_from_toolkit(setting("CUDA_HOME")) || load_from_toolkit(setting("CUDA_PATH")) ||
                         load_from_toolkit("/usr/local/cuda") || load_from_toolkit("/usr");
    if (heed_leaks)
        heed_leaks();
}

static void *compile(void *argument) {
    real_job *job = argument;
    const compile_options *given = job->options;
    int count = given->other_count, major = 0, minor = 0;
    const char **options = zeroed((count + 2) * sizeof *options);
    memcpy(options, given->others, count * sizeof *options);
    options[count++] = job->architecture;
    /* Otherwise it starts the driver to reach that one's cache, through calls that the emulator lacks. */
    real.nvrtcVersion(&major, &minor);
    if (major * 100 + minor >= 1209)
        options[count++] = "--no-cache";

    if (ignore_leaks)
        ignore_leaks();
    nvrtcProgram ours = job->program, theirs;
    job->result = real.nvrtcCreateProgram(&theirs, ours->source, ours->name, ours->header_count,
                                          (const char **)ours->headers, (const char **)ours->header_names);
    if (!job->result) {
        job->result = real.nvrtcCompileProgram(theirs, count, options);
        size_t log_bytes = 1;
        real.nvrtcGetProgramLogSize(theirs, &log_bytes);
        job->log = zeroed(log_bytes);
        real.nvrtcGetProgramLog(theirs, job->log);
        real.nvrtcDestroyProgram(&theirs);
    }
    if (heed_leaks)
        heed_leaks();
    free(options);
    return nullptr;
}

void real_start(real_job *jobs, nvrtcProgram program, const compile_options *options) {
    static const char *const architectures[REAL_ARCHITECTURES] = {"-arch=sm_80", "-arch=sm_90"};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *chosen = setting("NEAP_EMULATOR_NVRTC");
    const bool is_wanted = !chosen || strcmp(chosen, "none") != 0;
    if (is_wanted)
        pthread_once(&once, load);
    for (int i = 0; i < REAL_ARCHITECTURES; i++) {
        jobs[i] = (real_job){.program = program, .options = options, .architecture = architectures[i]};
        jobs[i].skipped = !is_wanted || !real_is_loaded;
        if (jobs[i].skipped)
            continue;
        jobs[i].started = pthread_create(&jobs[i].thread, nullptr, compile, &jobs[i]) == 0;
        if (!jobs[i].started)
            compile(&jobs[i]);
    }
}

/* One write to a file opened for appending, so that several processes can share the tally. */
static void tally(const char *verdict, const char *name) {
    const char *path = setting("NEAP_EMULATOR_TALLY");
    if (!path)
        return;
    char *line = formatted("%s %s\n", verdict, name);
    const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line, strlen(line)) < 0)
        report("cannot append to %s", path);
    if (file >= 0)
        close(file);
    free(line);
}

nvrtcResult real_finish(real_job *jobs, FILE *log) {
    if (jobs->skipped) {
        tally("unchecked", jobs->program->name);
        if (!number_setting("NEAP_EMULATOR_REQUIRE_NVRTC", 0))
            return NVRTC_SUCCESS;
        (void)fputs("CUDA emulator: NEAP_EMULATOR_REQUIRE_NVRTC is set, but no real NVRTC was found\n", log);
        return NVRTC_ERROR_INTERNAL_ERROR;
    }
    const real_job *shown = jobs;
    for (int i = 0; i < REAL_ARCHITECTURES; i++) {
        if (jobs[i].started)
            pthread_join(jobs[i].thread, nullptr);
        if (jobs[i].result && !shown->result)
            shown = &jobs[i];
    }
    if (shown->log)
        (void)fputs(shown->log, log);
    for (int i = 0; i < REAL_ARCHITECTURES; i++)
        free(jobs[i].log);
    tally(shown->result ? "refused" : "compiled", jobs->program->name);
    return shown->result;
}
