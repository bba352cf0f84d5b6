/* The table behind every handle. A handle is a slot's position, with a serial number in the upper half. */
#include "spec/emulator/driver/driver.h"

typedef struct {
    uintptr_t handle; /* 0 in a free slot */
    handle_kind kind;
    void *object;
    const void *owner;
    void (*destroy)(void *object);
    uint32_t next_free;
} slot;

static slot *slots;
/* The list of free slots ends at slot_count. */
static uint32_t slot_count, first_free, serial;

void *handle_open(handle_kind kind, void *object, const void *owner, void (*destroy)(void *object)) {
    if (first_free == slot_count) {
        slot_count = slot_count ? 2 * slot_count : 64;
        slots = must(realloc(slots, slot_count * sizeof *slots));
        for (uint32_t i = first_free; i < slot_count; i++)
            slots[i] = (slot){.next_free = i + 1};
    }
    const uint32_t position = first_free;
    first_free = slots[position].next_free;
    slots[position] = (slot){(uintptr_t)++serial << 32 | position, kind, object, owner, destroy, 0};
    return as_pointer(slots[position].handle);
}

void *handle_find(handle_kind kind, const void *handle) {
    const uint32_t position = (uint32_t)(uintptr_t)handle;
    if (position >= slot_count || slots[position].handle != (uintptr_t)handle || slots[position].kind != kind)
        return nullptr;
    return slots[position].object;
}

void handle_close(const void *handle) {
    const uint32_t position = (uint32_t)(uintptr_t)handle;
    const slot closed = slots[position];
    slots[position] = (slot){.next_free = first_free};
    first_free = position;
    closed.destroy(closed.object);
}

void handle_close_owned(const void *owner) {
    for (uint32_t i = 0; i < slot_count; i++)
        if (slots[i].handle && slots[i].owner == owner)
            handle_close(as_pointer(slots[i].handle));
}
