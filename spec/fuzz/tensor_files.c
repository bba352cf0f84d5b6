/* safetensors and .npy: what loads can be saved, and loads again as it was. IDX: gzip changes nothing. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "spec/fuzz/fuzz.h"

static bool has_tensor(const neap_archive *archive, neap_named_tensor wanted) {
    for (size_t i = 0; i < archive->tensor_count; i++)
        if (strcmp(archive->tensors[i].name, wanted.name) == 0)
            return same_bits(archive->tensors[i].tensor, wanted.tensor);
    return false;
}

static bool has_note(const neap_archive *archive, neap_metadata wanted) {
    for (size_t i = 0; i < archive->metadata_count; i++)
        if (strcmp(archive->metadata[i].key, wanted.key) == 0)
            return strcmp(archive->metadata[i].value, wanted.value) == 0;
    return false;
}

void check_safetensors(neap_context *context, const char *bytes, size_t count) {
    neap_archive *first, *second;
    neap_tensor *saved;
    if (!accepted(neap_decode(context, bytes, count, NEAP_CPU, &first)))
        return;
    REQUIRE(!neap_encode(context, first, &saved));
    REQUIRE(!neap_decode(context, CONTENTS(saved), NEAP_CPU, &second));
    REQUIRE(first->tensor_count == second->tensor_count && first->metadata_count == second->metadata_count);
    for (size_t i = 0; i < first->tensor_count; i++)
        REQUIRE(has_tensor(second, first->tensors[i]));
    for (size_t i = 0; i < first->metadata_count; i++)
        REQUIRE(has_note(second, first->metadata[i]));
    neap_release(saved);
    neap_archive_free(first);
    neap_archive_free(second);
}

void check_npy(neap_context *context, const char *bytes, size_t count) {
    neap_tensor *first, *saved, *second;
    if (!accepted(neap_decode_npy(context, bytes, count, NEAP_CPU, &first)))
        return;
    REQUIRE(!neap_encode_npy(context, first, &saved));
    REQUIRE(!neap_decode_npy(context, CONTENTS(saved), NEAP_CPU, &second));
    REQUIRE(same_bits(first, second));
    neap_release(first);
    neap_release(saved);
    neap_release(second);
}

/* NULL if it is refused. `mode` is zlib's. */
static neap_tensor *read_as_idx(neap_context *context, const char *bytes, size_t count, const char *mode) {
    const int descriptor = memfd_create("idx", 0);
    REQUIRE(descriptor >= 0);
    gzFile file = gzdopen(dup(descriptor), mode);
    REQUIRE(file && gzfwrite(bytes, 1, count, file) == count && gzclose(file) == Z_OK);
    char path[40];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    neap_tensor *tensor;
    const neap_status status = neap_read_idx(context, path, &tensor);
    close(descriptor);
    return accepted(status) ? tensor : nullptr;
}

void check_idx(neap_context *context, const char *bytes, size_t count) {
    neap_tensor *plain = read_as_idx(context, bytes, count, "wT");
    if (plain && bytes[0] == 0) {
        const neap_layout *layout = neap_layout_of(plain);
        REQUIRE(count == 4 + 4 * (size_t)layout->rank + layout->numel * neap_dtype_size(layout->dtype));
        neap_tensor *unzipped = read_as_idx(context, bytes, count, "w1");
        REQUIRE(unzipped && same_bits(plain, unzipped));
        neap_release(unzipped);
    }
    neap_release(plain);
}
