/* Views and GPU tensors are copied to the host one at a time, so a save needs room for the largest only. */
#include "runtime/io/payload.h"

#include "runtime/io/draft.h"
#include "runtime/ops/builder.h"

/* A file, or else memory. */
typedef struct sink {
    draft *file;
    char *next;
} sink;

static neap_status put(sink *to, const void *bytes, int64_t count) {
    if (to->file)
        return draft_write(to->file, bytes, count);
    if (count > 0)
        to->next = mempcpy(to->next, bytes, count);
    return NEAP_OK;
}

static neap_status put_payload(neap_context *context, const payload *p, sink *to) {
    TRY(put(to, p->header, p->header_bytes));
    for (size_t i = 0; i < p->count; i++) {
        builder b;
        builder_start(&b, context);
        const neap_tensor *elements = on_host(&b, p->tensors[i].tensor);
        if (elements)
            builder_check(&b, put(to, elements->layout.data, layout_bytes(&elements->layout)));
        TRY(builder_finish(&b, nullptr, nullptr));
    }
    return NEAP_OK;
}

static neap_status save(neap_context *context, const payload *p, const char *path) {
    draft file;
    const neap_status status = draft_start(&file, path);
    return draft_finish(&file, status ? status : put_payload(context, p, &(sink){.file = &file}));
}

static neap_status encode(neap_context *context, const payload *p, neap_tensor **out) {
    int64_t size = p->header_bytes;
    for (size_t i = 0; i < p->count; i++)
        size += layout_bytes(&p->tensors[i].tensor->layout);
    neap_tensor *bytes;
    TRY(neap_empty(context, NEAP_UINT8, NEAP_CPU, 1, &size, &bytes));
    const neap_status status = put_payload(context, p, &(sink){.next = bytes->layout.data});
    if (status)
        neap_release(bytes);
    else
        *out = bytes;
    return status;
}

neap_status payload_deliver(neap_context *context, const payload *p, const char *path, neap_tensor **out) {
    return path ? save(context, p, path) : encode(context, p, out);
}
