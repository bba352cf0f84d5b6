/* What NVRTC hands to the driver: a shared object for the host, wrapped to pass for a cubin or for PTX. */
#ifndef NEAP_EMULATOR_IMAGE_H
#define NEAP_EMULATOR_IMAGE_H

#include <stddef.h>

typedef struct {
    bool is_ptx;
    int architecture; /* 80 for sm_80 */
    unsigned char *object;
    size_t object_bytes;
} image_contents;

/* A cubin holds zero bytes, and PTX is text that ends in one. The caller frees the image. */
char *image_encode(const image_contents *contents, size_t *bytes);

/* False if the image is foreign or damaged. Otherwise the caller frees the object. */
bool image_decode(const char *image, image_contents *contents);

#endif
