/* What named handles need of each kind of object. */
#ifndef NEAP_RESOURCES_OBJECT_H
#define NEAP_RESOURCES_OBJECT_H

#include "runtime/core/error.h"

neap_concat_builder *concat_builder_retain(neap_concat_builder *builder);
neap_accumulator *accumulator_retain(neap_accumulator *accumulator);
neap_forest *forest_retain(neap_forest *forest);

int64_t accumulator_bytes(neap_accumulator *accumulator);
int64_t forest_bytes(const neap_forest *forest);

/* Another reference; or a clone of a list, whose holders must not see one another's changes. */
neap_status object_share(neap_context *context, neap_object object, neap_object *out);

typedef struct object_description {
    char text[2 * sizeof(short_text) + 64];
} object_description;

/* Its kind, dtype, shapes and device: all that two objects need in common to stand for each other. */
object_description object_describe(neap_object object);

#endif
