/* A plan as text. It holds only neap's own names and numbers, so nothing in it needs quoting. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/graph/plan.h"

#define FORMULA_NAME(ID, name, arity) [KERNEL_##ID] = #name,

static const char *const step_names[KERNEL_COPY + 1] = {[KERNEL_COPY] = "copy", ALL_FORMULAS(FORMULA_NAME)};
static const char *const kind_names[] = {"t", "result", "captured", "number", "argument"};

/* A stream remembers a failure, and closing it reports that. */
static __attribute__((format(printf, 2, 3))) void say(FILE *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vfprintf(out, format, args);
    va_end(args);
}

static void say_name(FILE *out, const node *n) {
    const bool is_epilogue = n->attached && (n->id == KERNEL_MATMUL || n->id == KERNEL_LINEAR);
    if (n->attached && !is_epilogue) {
        say_name(out, n->attached);
        say(out, " + ");
    }
    for (int i = 0; n->program && i < n->program->step_count; i++)
        say(out, "%s%s", i ? ", " : "fused[", step_names[n->program->steps[i].formula]);
    say(out, "%s", n->program ? "]" : n->op->name);
    if (is_epilogue) {
        say(out, " + ");
        say_name(out, n->attached);
    }
}

static void say_buffer(FILE *out, const plan *p, int buffer) {
    say(out, "%s%d", kind_names[p->slots[buffer].kind], buffer + 1);
}

/* Not what passes only between a node and its attached group. */
static bool is_shown(const plan *p, const operand *o, int place, bool written) {
    const plan_slot *slot = &p->slots[o->buffer];
    return o->written == written &&
           (written ? slot->kind != SLOT_TEMPORARY || slot->bytes > 0 : slot->made_by != place);
}

static void say_operands(FILE *out, const plan *p, int place, bool written) {
    const char *separator = "";
    for (const node *n = p->nodes[place]; n; n = n->attached)
        FOR_OPERANDS (o, n) {
            if (!is_shown(p, o, place, written))
                continue;
            say(out, "%s", separator);
            say_buffer(out, p, o->buffer);
            if (written)
                say(out, " %s %s", neap_dtype_name(o->layout.dtype), shape_text(&o->layout).text);
            separator = ", ";
        }
}

static void explain(FILE *out, const plan *p) {
    say(out, "%d ops as %d kernels", p->recorded_count, p->node_count);
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        if (p->arena_bytes[device] > 0)
            say(out, ", with %" PRId64 " bytes of temporaries on %s", p->arena_bytes[device],
                neap_device_name(device));
    for (int i = 0; i < p->node_count; i++) {
        say(out, "\n%4d  ", i + 1);
        say_name(out, p->nodes[i]);
        say(out, "(");
        say_operands(out, p, i, false);
        say(out, ") -> ");
        say_operands(out, p, i, true);
    }
}

static void draw(FILE *out, const plan *p) {
    say(out, "digraph plan {\n  node [shape=plaintext];\n");
    for (int i = 0; i < p->node_count; i++) {
        say(out, "  kernel%d [shape=box, label=\"", i + 1);
        say_name(out, p->nodes[i]);
        say(out, "\"];\n");
        for (const node *n = p->nodes[i]; n; n = n->attached)
            FOR_OPERANDS (o, n) {
                if (!is_shown(p, o, i, o->written))
                    continue;
                say(out, o->written ? "  kernel%d -> " : "  ", i + 1);
                say_buffer(out, p, o->buffer);
                if (!o->written)
                    say(out, " -> kernel%d", i + 1);
                say(out, " [label=\"%s\"];\n", shape_text(&o->layout).text);
            }
    }
    say(out, "}\n");
}

neap_status plan_describe(neap_context *context, const plan *p, neap_plan_format format, neap_tensor **out) {
    char *text = nullptr;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (stream)
        (format == NEAP_PLAN_DOT ? draw : explain)(stream, p);
    const neap_status status =
        stream && (ferror(stream) | fclose(stream)) == 0
            ? neap_from_data(context, NEAP_UINT8, 1, &(int64_t){(int64_t)length}, text, out)
            : neap_fail(NEAP_NO_MEMORY, "out of memory for the text");
    free(text);
    return status;
}
