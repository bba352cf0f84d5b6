/* NVRTC's programs: making one, compiling it and reading the results. */
#include "spec/emulator/nvrtc/program.h"

nvrtcResult nvrtcVersion(int *major, int *minor) {
    if (!major || !minor)
        return NVRTC_ERROR_INVALID_INPUT;
    *major = CUDA_VERSION / 1000;
    *minor = CUDA_VERSION % 1000 / 10;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
#define RETURN_NAME(name, value, description) \
    case name: return #name;
    switch (result) { NVRTC_RESULTS(RETURN_NAME) }
    return "NVRTC_ERROR unknown";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *created, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names) {
    if (!created)
        return NVRTC_ERROR_INVALID_PROGRAM;
    if (!source || header_count < 0 || (header_count && (!headers || !header_names)))
        return NVRTC_ERROR_INVALID_INPUT;
    for (int i = 0; i < header_count; i++)
        if (!headers[i] || !header_names[i])
            return NVRTC_ERROR_INVALID_INPUT;
    nvrtcProgram program = zeroed(sizeof *program);
    program->source = must(strdup(source));
    program->name = must(strdup(name && *name ? name : "default_program"));
    program->header_count = header_count;
    program->headers = zeroed(header_count * sizeof(char *));
    program->header_names = zeroed(header_count * sizeof(char *));
    for (int i = 0; i < header_count; i++) {
        program->headers[i] = must(strdup(headers[i]));
        program->header_names[i] = must(strdup(header_names[i]));
    }
    *created = program;
    return NVRTC_SUCCESS;
}

static void forget_results(nvrtcProgram program) {
    free(program->log);
    free(program->cubin);
    free(program->ptx);
    program->log = program->cubin = program->ptx = nullptr;
    program->cubin_bytes = program->ptx_bytes = 0;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *destroyed) {
    if (!destroyed || !*destroyed)
        return NVRTC_ERROR_INVALID_PROGRAM;
    nvrtcProgram program = *destroyed;
    forget_results(program);
    for (int i = 0; i < program->header_count; i++) {
        free(program->headers[i]);
        free(program->header_names[i]);
    }
    free(program->headers);
    free(program->header_names);
    free(program->source);
    free(program->name);
    free(program);
    *destroyed = nullptr;
    return NVRTC_SUCCESS;
}

/* Where both compilers object, the log is the real one's, since that is what a user would see. */
static nvrtcResult compile(nvrtcProgram program, const compile_options *options, FILE *log) {
    real_job jobs[REAL_ARCHITECTURES];
    real_start(jobs, program, options);

    char *host_log = nullptr;
    size_t host_log_bytes;
    FILE *host_stream = must(open_memstream(&host_log, &host_log_bytes));
    image_contents contents = {.architecture = options->architecture};
    const nvrtcResult host_result = host_compile(program, options->macros, &contents, host_stream);
    (void)fclose(host_stream);

    nvrtcResult result = real_finish(jobs, log);
    if (!result) {
        (void)fputs(host_log, log);
        result = host_result;
    }
    if (!result) {
        if (!options->is_virtual)
            program->cubin = image_encode(&contents, &program->cubin_bytes);
        contents.is_ptx = true;
        program->ptx = image_encode(&contents, &program->ptx_bytes);
    }
    free(contents.object);
    free(host_log);
    return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options) {
    if (!program)
        return NVRTC_ERROR_INVALID_PROGRAM;
    if (option_count < 0 || (option_count && !options))
        return NVRTC_ERROR_INVALID_INPUT;
    forget_results(program);
    size_t log_bytes;
    FILE *log = must(open_memstream(&program->log, &log_bytes));
    compile_options parsed;
    nvrtcResult result = options_parse(&parsed, option_count, options, log);
    if (!result)
        result = compile(program, &parsed, log);
    options_free(&parsed);
    (void)fclose(log);
    return result;
}

static nvrtcResult check_query(nvrtcProgram program, const void *answer) {
    if (!program)
        return NVRTC_ERROR_INVALID_PROGRAM;
    return answer ? NVRTC_SUCCESS : NVRTC_ERROR_INVALID_INPUT;
}

/* A text that was never made is empty, and its size counts the terminator. */
static void copy_text(char *to, const char *text) {
    text = text ? text : "";
    memcpy(to, text, strlen(text) + 1);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
    const nvrtcResult result = check_query(program, bytes);
    if (!result)
        *bytes = program->log ? strlen(program->log) + 1 : 1;
    return result;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    const nvrtcResult result = check_query(program, log);
    if (!result)
        copy_text(log, program->log);
    return result;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *bytes) {
    const nvrtcResult result = check_query(program, bytes);
    if (!result)
        *bytes = program->ptx ? program->ptx_bytes : 1;
    return result;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) {
    const nvrtcResult result = check_query(program, ptx);
    if (!result)
        copy_text(ptx, program->ptx);
    return result;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
    const nvrtcResult result = check_query(program, bytes);
    if (!result)
        *bytes = program->cubin_bytes;
    return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
    const nvrtcResult result = check_query(program, cubin);
    if (!result && program->cubin)
        memcpy(cubin, program->cubin, program->cubin_bytes);
    return result;
}
