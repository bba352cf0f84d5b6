/* The file formats from C, and what their readers do with damaged bytes. */
#include <stdlib.h>
#include <string.h>

#include "spec/c/check.h"

typedef neap_status (*decoder)(neap_context *context, const char *bytes, size_t count);

static void check_readable(const neap_tensor *tensor) {
    const neap_layout *layout = neap_layout_of(tensor);
    neap_value last;
    CHECK(layout->contiguous &&
          (layout->numel == 0 || neap_read(tensor, layout->numel - 1, 1, &last) == NEAP_OK));
}

static neap_status try_safetensors(neap_context *context, const char *bytes, size_t count) {
    neap_archive *archive = nullptr;
    const neap_status status = neap_decode(context, bytes, count, NEAP_CPU, &archive);
    for (size_t i = 0; archive && i < archive->tensor_count; i++)
        check_readable(archive->tensors[i].tensor);
    neap_archive_free(archive);
    return status;
}

static neap_status try_npy(neap_context *context, const char *bytes, size_t count) {
    neap_tensor *tensor = nullptr;
    const neap_status status = neap_decode_npy(context, bytes, count, NEAP_CPU, &tensor);
    if (tensor)
        check_readable(tensor);
    neap_release(tensor);
    return status;
}

static neap_status try_csv(neap_context *context, const char *bytes, size_t count) {
    neap_csv *csv = nullptr;
    const neap_csv_options options = {.keep_empty_rows = count % 3, .header = count / 3 % 3};
    const neap_status status = neap_decode_csv(context, bytes, count, count % 2 ? &options : nullptr, &csv);
    if (csv)
        check_readable(csv->matrix);
    for (int64_t i = 0; csv && csv->names && i < neap_layout_of(csv->matrix)->shape[1]; i++)
        CHECK(strlen(csv->names[i]) <= count);
    neap_csv_free(csv);
    return status;
}

static neap_status try_json([[maybe_unused]] neap_context *context, const char *bytes, size_t count) {
    neap_json *root = nullptr;
    const neap_status status = neap_decode_json(bytes, count, &root);
    neap_json_free(root);
    return status;
}

static uint64_t draw(uint64_t *seed, uint64_t below) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % below;
}

/* Each copy has an allocation of exactly its size, so that a sanitizer sees a read beyond it. */
static void corrupt(neap_context *context, decoder decode, const char *whole, size_t size) {
    static const char telling[] = "0199,,;\t\n\n\r\"'.-e[]{}():\\ ";
    enum { TRIALS = 4000 };
    uint64_t seed = 1;
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const size_t count = draw(&seed, 4) ? size : 1 + draw(&seed, size);
        char *bytes = count ? malloc(count) : nullptr;
        if (!bytes)
            abort();
        memcpy(bytes, whole, count);
        for (uint64_t changes = draw(&seed, 4); changes > 0; changes--) {
            const uint64_t place = draw(&seed, count);
            bytes[place] = draw(&seed, 4) ? telling[draw(&seed, sizeof telling)] : (char)draw(&seed, 256);
        }
        const neap_status status = decode(context, bytes, count);
        CHECK(status == NEAP_OK || (status == NEAP_INVALID && error_has("decode")));
        refused += status != NEAP_OK;
        free(bytes);
    }
    CHECK(refused > TRIALS / 10 && refused < TRIALS - TRIALS / 10);
}

static void corrupt_encoded(neap_context *context, decoder decode, neap_tensor *encoded) {
    const neap_layout *bytes = neap_layout_of(encoded);
    for (int64_t count = 0; count <= bytes->numel; count++)
        CHECK((decode(context, bytes->data, count) == NEAP_OK) == (count == bytes->numel));
    corrupt(context, decode, bytes->data, bytes->numel);
    neap_release(encoded);
}

TEST(damaged_bytes_are_read_or_refused) {
    neap_tensor *x = must_call(context, "rand", ARGS(SHAPE(2, 3))), *encoded = nullptr;
    neap_tensor *mask = must_call(context, "ones", ARGS(SHAPE(5), neap_string("bool")));
    const neap_archive archive = {(neap_named_tensor[]){{"x", x}, {"mask", mask}}, 2,
                                  &(neap_metadata){"a", "b"}, 1};
    if (CHECK(neap_encode(context, &archive, &encoded) == NEAP_OK))
        corrupt_encoded(context, try_safetensors, encoded);
    if (CHECK(neap_encode_npy(context, x, &encoded) == NEAP_OK))
        corrupt_encoded(context, try_npy, encoded);
    const char *csv = "Title\n,a,\"b \"\"c\"\"\",\n,1.5,NA,\r\n\n,-2e3,\"4\",\n,5,6,\n,,,\n,,,\n";
    corrupt(context, try_csv, csv, strlen(csv));
    const char *json = "{\"a\": [1, 2.5, null, {\"b\": \"c\\u00e9\"}], \"d\": [[], true]}";
    corrupt(context, try_json, json, strlen(json));
    neap_release(x);
    neap_release(mask);
}

TEST(an_archive_refuses_a_name_that_is_given_twice) {
    neap_tensor *x = must_call(context, "rand", ARGS(SHAPE(2))), *encoded = nullptr;
    const neap_archive archive = {(neap_named_tensor[]){{"x", x}, {"x", x}}, 2, nullptr, 0};
    CHECK(neap_encode(context, &archive, &encoded) == NEAP_INVALID && error_has("'x' is given twice") &&
          !encoded);
    neap_release(x);
}
