/* An image is a header line, then the shared object: as it is in a cubin, two letters to a byte in PTX. */
#include "spec/emulator/image.h"

#include "spec/emulator/support.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Raise the number with any change to device/, so that images cached by an older emulator are refused. */
static const char signature[] = "// neap CUDA emulator image 1:";

enum { HEADER_BYTES = 128 };

static unsigned long long checksum(const unsigned char *data, size_t bytes) {
    uint64_t sum = 0xCBF29CE484222325;
    for (size_t i = 0; i < bytes; i++)
        sum = (sum ^ data[i]) * 0x100000001B3;
    return sum;
}

/* The second sum covers the header, so that a damaged size is never used. */
static int write_header(char *header, const image_contents *contents, unsigned long long object_sum) {
    const int length = sprintf(header, "%s %d %x %zx %llx", signature, contents->is_ptx,
                               contents->architecture, contents->object_bytes, object_sum);
    return length + sprintf(header + length, " %llx\n", checksum((unsigned char *)header, length));
}

char *image_encode(const image_contents *contents, size_t *bytes) {
    const size_t body_bytes = contents->is_ptx ? 2 * contents->object_bytes + 1 : contents->object_bytes;
    char *image = zeroed(HEADER_BYTES + body_bytes);
    char *body = image + write_header(image, contents, checksum(contents->object, contents->object_bytes));
    *bytes = body - image + body_bytes;
    if (!contents->is_ptx) {
        memcpy(body, contents->object, body_bytes);
        return image;
    }
    for (size_t i = 0; i < contents->object_bytes; i++) {
        *body++ = (char)('a' + (contents->object[i] >> 4));
        *body++ = (char)('a' + (contents->object[i] & 15));
    }
    return image;
}

bool image_decode(const char *image, image_contents *contents) {
    *contents = (image_contents){};
    if (strncmp(image, signature, strlen(signature)) != 0)
        return false;
    char *field, header[HEADER_BYTES];
    contents->is_ptx = strtol(image + strlen(signature), &field, 16);
    contents->architecture = (int)strtol(field, &field, 16);
    contents->object_bytes = strtoull(field, &field, 16);
    const unsigned long long object_sum = strtoull(field, &field, 16);
    const int header_bytes = write_header(header, contents, object_sum);
    if (strncmp(image, header, header_bytes) != 0)
        return false;

    const char *body = image + header_bytes;
    if (contents->is_ptx && strlen(body) != 2 * contents->object_bytes)
        return false;
    contents->object = zeroed(contents->object_bytes);
    for (size_t i = 0; i < contents->object_bytes; i++)
        contents->object[i] = contents->is_ptx ? (body[2 * i] - 'a') * 16 + (body[2 * i + 1] - 'a') : body[i];
    if (checksum(contents->object, contents->object_bytes) == object_sum)
        return true;
    free(contents->object);
    contents->object = nullptr;
    return false;
}
