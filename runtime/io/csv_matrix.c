/* A large CSV is cut into parts at line ends. The first is read alone, and threads read the rest on the
 * assumption that each starts at a row and in the state that the first left. From a part where that is false,
 * or that fails, one thread reads on. So neither the result nor the message depends on the threads. */
#include "runtime/io/csv_matrix.h"

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"
#include "runtime/io/csv_filler.h"

/* The fuzzer sets a size that its short inputs exceed. */
#ifndef SMALLEST_PART
#define SMALLEST_PART (1 << 16)
#endif

enum { MOST_PARTS = 64, WORK_PER_BYTE = 64 };

typedef struct part {
    csv_place start, stop; /* `stop` is where its reading ended */
    const char *end;
    int64_t first_row; /* in the matrix: the most rows that there can be before it */
    filler result;
    neap_status status;
} part;

typedef struct division {
    const filler *assumed;
    int64_t part_bytes, most_rows;
    int count;
    part parts[MOST_PARTS];
} division;

static void divide(csv_place next, int64_t least_cells, division *out) {
    const char *end = next.text + strlen(next.text);
    out->part_bytes = max_i64(ceil_div(end - next.text, MOST_PARTS), SMALLEST_PART);
    do {
        const csv_place start = next;
        while (next.text < end && next.text - start.text < out->part_bytes)
            next = csv_line_after(next);
        out->parts[out->count++] = (part){.start = start, .end = next.text, .first_row = out->most_rows};
        /* A row takes a line, and a byte for each cell. */
        out->most_rows += min_i64(next.line - start.line, (next.text - start.text) / least_cells + 1);
    } while (next.text < end);
}

static void read_later_parts(void *job, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    division *d = job;
    for (part *p = &d->parts[first]; p < &d->parts[end]; p++) {
        filler own = *d->assumed;
        csv_rows rows;
        csv_rows_start(&rows, own.rows->from, p->start, own.rows->separator);
        own.rows = &rows;
        own.done = p->first_row;
        own.empty_rows = 0;
        p->status = filler_read(&own, p->end);
        p->stop = rows.next;
        p->result = own;
        csv_rows_finish(&rows);
    }
}

/* Moves the part's rows up against those before them. */
static void adopt(filler *f, const part *p) {
    const int64_t count = p->result.done - p->first_row, width = f->columns->count, done = f->done;
    if (done < p->first_row)
        memmove(layout_at(&f->matrix, done * width), layout_at(&f->matrix, p->first_row * width),
                count * width * dtype_size(f->matrix.dtype));
    csv_rows *rows = f->rows;
    *f = p->result;
    f->rows = rows;
    f->rows->next = p->stop;
    f->done = done + count;
}

static neap_status fill(filler *f, division *d) {
    const int threads = f->rows->from->context->threads;
    TRY(filler_read(f, d->parts[0].end));
    if (threads > 1 && d->count > 2 && !f->options->rows) {
        const filler assumed = *f;
        d->assumed = &assumed;
        pool_run_range(threads, 1, d->count, d->part_bytes * WORK_PER_BYTE, read_later_parts, d);
        for (const part *p = &d->parts[1]; p < &d->parts[d->count] && !p->status &&
                                           p->start.text == f->rows->next.text && fillers_agree(f, &assumed);
             p++)
            adopt(f, p);
        d->assumed = nullptr;
    }
    TRY(filler_read(f, d->parts[d->count - 1].end));
    return filler_finish(f);
}

static neap_tensor *without_padding(builder *b, neap_tensor *matrix, const filler *f, csv_columns *columns) {
    if (!columns->names || f->end_used - f->first_used == columns->count)
        return matrix;
    columns->count = f->end_used - f->first_used;
    memmove(columns->names, columns->names + f->first_used, columns->count * sizeof *columns->names);
    return unary(b, &contiguous_op, narrowed(b, matrix, 1, f->first_used, columns->count));
}

static neap_tensor *read_parts(builder *b, csv_rows *rows, csv_columns *columns,
                               const neap_csv_options *options, neap_dtype dtype, division *parts) {
    divide(rows->next, columns->least, parts);
    const int64_t shape[] = {min_i64(parts->most_rows, options->rows ? options->rows : INT64_MAX),
                             columns->count};
    neap_tensor *matrix;
    if (!builder_check(b, neap_empty(b->context, dtype, NEAP_CPU, 2, shape, &matrix)) ||
        !builder_own(b, matrix))
        return nullptr;
    filler f = filler_start(rows, columns, options, &matrix->layout);
    if (!builder_check(b, fill(&f, parts)))
        return nullptr;
    return without_padding(b, f.done < shape[0] ? narrowed(b, matrix, 0, 0, f.done) : matrix, &f, columns);
}

neap_tensor *read_matrix(builder *b, csv_rows *rows, csv_columns *columns, const neap_csv_options *options,
                         neap_dtype dtype) {
    division *parts = heap_alloc(1, sizeof *parts);
    builder_check(b, parts ? NEAP_OK : NEAP_NO_MEMORY);
    neap_tensor *matrix = parts ? read_parts(b, rows, columns, options, dtype, parts) : nullptr;
    free(parts);
    return matrix;
}
