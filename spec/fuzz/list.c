/* List bytes: what loads can be used, and its encoding is a fixed point. */
#include <string.h>

#include "spec/fuzz/fuzz.h"

static void use(neap_context *context, neap_list *list) {
    neap_tensor *stacked;
    if (accepted(neap_list_stack(context, list, NEAP_UNKNOWN, &stacked))) {
        REQUIRE(neap_layout_of(stacked)->shape[0] == neap_list_length(list));
        neap_release(stacked);
    }
    neap_list *doubled;
    if (accepted(neap_list_add(context, list, list, &doubled)))
        neap_list_release(doubled);
    neap_object element;
    if (accepted(neap_list_pop(context, list, &element))) {
        accepted(neap_list_set(context, list, 1, element));
        neap_object_release(element);
    }
}

static void check_round_trip(neap_context *context, const neap_list *first, size_t count) {
    neap_list *second;
    neap_tensor *saved, *saved_again;
    if (neap_list_encode(context, first, &saved)) {
        REQUIRE(strstr(neap_last_error(), "slots in all"));
        return;
    }
    REQUIRE((size_t)neap_layout_of(saved)->numel <= count);
    REQUIRE(!neap_list_decode(context, CONTENTS(saved), NEAP_CPU, &second));
    REQUIRE(!neap_list_encode(context, second, &saved_again));
    REQUIRE(same_bits(saved, saved_again));
    neap_list_release(second);
    neap_release(saved);
    neap_release(saved_again);
}

void check_list(neap_context *context, const char *bytes, size_t count) {
    neap_list *list;
    if (!accepted(neap_list_decode(context, bytes, count, NEAP_CPU, &list)))
        return;
    check_round_trip(context, list, count);
    use(context, list);
    neap_list_release(list);
}
