/* Files are read, never mapped: a mapped one that shrinks would kill the process. */
#include "runtime/io/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"

/* A huge page, so that no two threads fault on the same one. */
enum { PIECE = 2 << 20 };

void source_blame(const char *path, const char *format, ...) {
    char predicate[800];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(predicate, sizeof predicate, format, args);
    va_end(args);
    if (path)
        neap_fail(NEAP_IO, "'%.400s' %s", path, predicate);
    else
        neap_fail(NEAP_INVALID, "the data %s", predicate);
}

typedef struct transfer {
    const source *from;
    int64_t offset, count;
    char *to;
    atomic_int error;
} transfer;

static void read_pieces(void *job, int64_t first_piece, int64_t end_piece, [[maybe_unused]] int worker) {
    transfer *t = job;
    int64_t done = first_piece * PIECE;
    const int64_t end = min_i64(end_piece * PIECE, t->count);
    if (t->from->bytes)
        memcpy(t->to + done, t->from->bytes + t->offset + done, end - done);
    while (!t->from->bytes && done < end && !t->error) {
        const ssize_t got = pread(t->from->descriptor, t->to + done, end - done, t->offset + done);
        if (got > 0)
            done += got;
        else if (got == 0 || errno != EINTR)
            t->error = got == 0 ? ENODATA : errno;
    }
}

static neap_status check_range(const source *from, int64_t offset, int64_t count) {
    if (count <= from->size - offset)
        return NEAP_OK;
    return damaged(from, "is cut short: it needs %" PRId64 " bytes, but has %" PRId64, offset + count,
                   from->size);
}

neap_status source_read(const source *from, int64_t offset, int64_t count, void *to) {
    TRY(check_range(from, offset, count));
    if (count == 0)
        return NEAP_OK;
    transfer t = {from, offset, count, to, 0};
    pool_run(from->context->threads, ceil_div(count, PIECE), min_i64(count, PIECE), read_pieces, &t);
    if (t.error)
        return damaged(from, "cannot be read: %s", t.error == ENODATA ? "it shrank" : strerror(t.error));
    return NEAP_OK;
}

neap_status source_read_text(const source *from, int64_t offset, int64_t count, neap_tensor **out) {
    TRY(check_range(from, offset, count));
    neap_tensor *text;
    TRY(neap_empty(from->context, NEAP_UINT8, NEAP_CPU, 1, &(int64_t){count + 1}, &text));
    *layout_at(&text->layout, count) = 0;
    const neap_status status = source_read(from, offset, count, text->layout.data);
    if (status)
        neap_release(text);
    else
        *out = text;
    return status;
}

/* A pipe has no size and cannot go back, so it is taken whole. `bytes` is the caller's to free. */
static neap_status drain(source *from, char **bytes) {
    size_t capacity = 0;
    for (ssize_t got = 1; got != 0; from->size += max_i64(got, 0)) {
        TRY(heap_reserve(bytes, &capacity, (size_t)from->size + 1, 1));
        from->bytes = *bytes;
        got = read(from->descriptor, *bytes + from->size, capacity - from->size);
        if (got < 0 && errno != EINTR)
            return damaged(from, "cannot be read: %s", strerror(errno));
    }
    return NEAP_OK;
}

neap_status read_from_file(neap_context *context, const char *path, source_reader reader, void *job) {
    source from = {context, path, .descriptor = open(path, O_RDONLY | O_CLOEXEC)};
    if (from.descriptor < 0)
        return damaged(&from, "cannot be opened: %s", strerror(errno));
    struct stat facts;
    char *drained = nullptr;
    neap_status status = NEAP_OK;
    if (fstat(from.descriptor, &facts) != 0)
        status = damaged(&from, "cannot be read: %s", strerror(errno));
    else if (S_ISREG(facts.st_mode))
        from.size = facts.st_size;
    else if (S_ISFIFO(facts.st_mode))
        status = drain(&from, &drained);
    else
        status = damaged(&from, "is %s, not a file", S_ISDIR(facts.st_mode) ? "a directory" : "a device");
    if (!status)
        status = reader(&from, job);
    free(drained);
    close(from.descriptor);
    return status;
}

neap_status read_from_bytes(neap_context *context, const void *bytes, size_t count, source_reader reader,
                            void *job) {
    return reader(&(source){context, nullptr, count ? bytes : "", -1, (int64_t)count}, job);
}
