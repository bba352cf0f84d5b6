/* NVRTC's architectures and options. An option that is not listed here is refused. */
#include "spec/emulator/nvrtc/program.h"

static const int supported[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

/* Only the real NVRTC acts on these. */
static const char *const plain_options[] = {
    "--std=c++17",
    "-std=c++17",
    "--fmad=false",
    "-fmad=false",
    "--fmad=true",
    "-fmad=true",
    "-default-device",
    "--device-as-default-execution-space",
    "--device-int128",
    "-device-int128",
    "-lineinfo",
    "--generate-line-info",
    "-w",
    "--disable-warnings",
    "--no-cache",
    "-no-cache",
};

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    if (!count)
        return NVRTC_ERROR_INVALID_INPUT;
    *count = COUNT(supported);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *architectures) {
    if (!architectures)
        return NVRTC_ERROR_INVALID_INPUT;
    memcpy(architectures, supported, sizeof supported);
    return NVRTC_SUCCESS;
}

/* What follows either spelling of an option, or NULL if this is another option. */
static const char *value_of(const char *option, const char *long_form, const char *short_form) {
    if (strncmp(option, long_form, strlen(long_form)) == 0)
        return option + strlen(long_form);
    return strncmp(option, short_form, strlen(short_form)) == 0 ? option + strlen(short_form) : nullptr;
}

static bool parse_architecture(compile_options *parsed, const char *name) {
    const char *number = value_of(name, "compute_", "sm_");
    if (!number)
        return false;
    char *end;
    parsed->architecture = (int)strtol(number, &end, 10);
    parsed->is_virtual = name[0] == 'c';
    for (size_t i = 0; i < COUNT(supported); i++)
        if (supported[i] == parsed->architecture)
            return !*end;
    return false;
}

static bool parse_other(const char *option, FILE *macros) {
    const char *defined = value_of(option, "--define-macro=", "-D");
    const char *undefined = value_of(option, "--undefine-macro=", "-U");
    if (defined && *defined) {
        const int name_length = (int)strcspn(defined, "=");
        const char *value = defined[name_length] ? defined + name_length + 1 : "1";
        (void)fprintf(macros, "#define %.*s %s\n", name_length, defined, value);
        return true;
    }
    if (undefined && *undefined) {
        (void)fprintf(macros, "#undef %s\n", undefined);
        return true;
    }
    for (size_t i = 0; i < COUNT(plain_options); i++)
        if (strcmp(option, plain_options[i]) == 0)
            return true;
    return false;
}

nvrtcResult options_parse(compile_options *parsed, int count, const char *const *options, FILE *log) {
    *parsed = (compile_options){
        .architecture = supported[0], .is_virtual = true, .others = zeroed(count * sizeof(char *))};
    size_t macro_bytes;
    FILE *macros = must(open_memstream(&parsed->macros, &macro_bytes));
    nvrtcResult result = NVRTC_SUCCESS;
    for (int i = 0; i < count && !result; i++) {
        const char *option = options[i] ? options[i] : "";
        const char *architecture = value_of(option, "--gpu-architecture=", "-arch=");
        if (architecture) {
            if (parse_architecture(parsed, architecture))
                continue;
            (void)fputs("nvrtc: error: invalid value for --gpu-architecture (-arch)\n", log);
            result = NVRTC_ERROR_INVALID_OPTION;
        } else if (parse_other(option, macros)) {
            parsed->others[parsed->other_count++] = option;
        } else {
            (void)fprintf(log, "nvrtc: error: unrecognized option %s found\n", option);
            result = NVRTC_ERROR_INVALID_OPTION;
        }
    }
    (void)fclose(macros);
    return result;
}

void options_free(compile_options *parsed) {
    free(parsed->macros);
    free(parsed->others);
}
