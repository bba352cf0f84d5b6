/* Objects of every kind, handled alike. */
#include "runtime/resources/object.h"

#include <math.h>
#include <stdio.h>

#include "runtime/resources/list.h"

const char *neap_object_kind_name(neap_object_kind kind) {
    static const char *const names[NEAP_OBJECT_KIND_COUNT] = {
        "nothing", "a tensor", "a list", "a concat builder", "an accumulator", "a read-back", "a kernel",
        "a graph", "a plan",   "a job",  "a forest",         "a booster"};
    return names[(unsigned)kind < NEAP_OBJECT_KIND_COUNT ? kind : NEAP_OBJECT_NONE];
}

void neap_object_release(neap_object object) {
    switch (object.kind) {
    case NEAP_OBJECT_TENSOR: neap_release(object.as.tensor); break;
    case NEAP_OBJECT_LIST: neap_list_release(object.as.list); break;
    case NEAP_OBJECT_CONCAT_BUILDER: neap_concat_builder_release(object.as.concat_builder); break;
    case NEAP_OBJECT_ACCUMULATOR: neap_accumulator_release(object.as.accumulator); break;
    case NEAP_OBJECT_READBACK: neap_readback_release(object.as.readback); break;
    case NEAP_OBJECT_CUDA_KERNEL: neap_cuda_kernel_release(object.as.cuda_kernel); break;
    case NEAP_OBJECT_GRAPH: neap_graph_release(object.as.graph); break;
    case NEAP_OBJECT_PLAN: neap_plan_release(object.as.plan); break;
    case NEAP_OBJECT_JOB: neap_job_release(object.as.job); break;
    case NEAP_OBJECT_FOREST: neap_forest_release(object.as.forest); break;
    case NEAP_OBJECT_BOOSTER: neap_booster_release(object.as.booster); break;
    default: break;
    }
}

/* The first run of slots stands for them all. */
static int64_t list_bytes(const neap_list *list) {
    const slot_run run = slots_run_from(&list->slots, 0);
    if (run.count == 0)
        return 0;
    const neap_layout element = list->type.holds_lists ? (neap_layout){} : run_element(run);
    const int64_t each = list->type.holds_lists ? list_bytes(run.start.list) : layout_bytes(&element);
    return (int64_t)fmin((double)list->length * (double)(each + (int64_t)sizeof(slot)), MAX_ELEMENTS);
}

int64_t neap_object_bytes(neap_object object) {
    switch (object.as.pointer ? object.kind : NEAP_OBJECT_NONE) {
    case NEAP_OBJECT_TENSOR: return object.as.tensor->storage->memory.bytes;
    case NEAP_OBJECT_LIST: return list_bytes(object.as.list);
    case NEAP_OBJECT_CONCAT_BUILDER:
        return layout_bytes(neap_concat_builder_layout(object.as.concat_builder));
    case NEAP_OBJECT_ACCUMULATOR: return accumulator_bytes(object.as.accumulator);
    case NEAP_OBJECT_FOREST: return forest_bytes(object.as.forest);
    default: return 0;
    }
}

neap_status object_share(neap_context *context, neap_object object, neap_object *out) {
    switch (object.as.pointer ? object.kind : NEAP_OBJECT_NONE) {
    case NEAP_OBJECT_TENSOR: neap_retain(object.as.tensor); break;
    case NEAP_OBJECT_LIST: TRY(neap_list_clone(context, object.as.list, &object.as.list)); break;
    case NEAP_OBJECT_CONCAT_BUILDER: concat_builder_retain(object.as.concat_builder); break;
    case NEAP_OBJECT_ACCUMULATOR: accumulator_retain(object.as.accumulator); break;
    case NEAP_OBJECT_FOREST: forest_retain(object.as.forest); break;
    default: return invalid("needs a tensor, a list, a concat builder, an accumulator or a forest");
    }
    *out = object;
    return NEAP_OK;
}

object_description object_describe(neap_object object) {
    object_description out;
    const char *kind = neap_object_kind_name(object.kind);
    if (object.kind == NEAP_OBJECT_ACCUMULATOR) {
        const neap_slot_shapes *shapes = neap_accumulator_shapes(object.as.accumulator);
        (void)snprintf(out.text, sizeof out.text, "%s of gradients %s and hessians %s", kind,
                       sizes_text(shapes->gradient, shapes->gradient_rank).text,
                       sizes_text(shapes->hessian, shapes->hessian_rank).text);
    } else if (object.kind == NEAP_OBJECT_FOREST) {
        const neap_forest_info *info = neap_forest_info_of(object.as.forest);
        (void)snprintf(out.text, sizeof out.text, "%s (%s; columns: %" PRId64 ", outputs: %" PRId64 ")", kind,
                       info->objective, info->columns, info->outputs);
    } else if (object.kind == NEAP_OBJECT_LIST) {
        const neap_list_type *type = &object.as.list->type;
        (void)snprintf(out.text, sizeof out.text, "%s of dtype %s and element shape %s on %s", kind,
                       list_dtype_name(type), element_shape_text(type).text, neap_device_name(type->device));
    } else {
        const neap_layout *layout = object.kind == NEAP_OBJECT_TENSOR
                                        ? &object.as.tensor->layout
                                        : neap_concat_builder_layout(object.as.concat_builder);
        (void)snprintf(out.text, sizeof out.text, "%s of %s %s on %s", kind, neap_dtype_name(layout->dtype),
                       shape_text(layout).text, neap_device_name(layout->device));
    }
    return out;
}
