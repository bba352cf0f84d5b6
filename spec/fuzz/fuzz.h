/* What libFuzzer's hooks share with the properties of each format. */
#ifndef NEAP_SPEC_FUZZ_H
#define NEAP_SPEC_FUZZ_H

#include "neap.h"

/* Each reads any bytes, and aborts if what it gets breaks a rule of the format. */
typedef void format_check(neap_context *context, const char *bytes, size_t count);
format_check check_safetensors, check_npy, check_idx, check_csv, check_list, check_forest;

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
[[noreturn]] void fuzz_fail(const char *text, const char *file, int line);

/* The two arguments that stand for the bytes of an encoding. */
#define CONTENTS(tensor) neap_layout_of(tensor)->data, neap_layout_of(tensor)->numel

/* A refusal must be one that bad data can cause, and say why. */
bool accepted(neap_status status);
/* For contiguous tensors on the CPU. */
bool same_bits(const neap_tensor *a, const neap_tensor *b);

#endif
