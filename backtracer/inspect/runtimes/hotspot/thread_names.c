#include "backtracer/inspect/runtimes/hotspot/thread_names.h"

#include <string.h>

#include "backtracer/inspect/runtimes/hotspot/methods.h"

enum {
    FLAGS_MAX = 4096,
    FIELDS_MAX = 256,
    ARRAY_DATA = 4,                 /* in the VM's own arrays of bytes and shorts */
    FIELD_EXTRAS = 0x15,            /* the flags that each add a number to a field's record */
    COMPACT_CLASS_SHIFT = 42,       /* in a compact header */
    NAME_UNITS_MAX = SELECTOR_SIZE, /* or a name would be cut before `--thread` compares it */
};

static void read_flags(struct java_heap *heap)
{
    const struct hotspot_vm *vm = heap->vm;
    const struct {
        const char *name;
        bool *value;
    } wanted[] = {
        {"UseCompressedOops", &heap->has_narrow_oops},
        {"UseCompressedClassPointers", &heap->has_narrow_classes},
        {"UseCompactObjectHeaders", &heap->has_compact_headers},
        {"UseZGC", &heap->has_coloured_pointers},
    };
    uint64_t flag = hotspot_pointer(vm, 0, VM_FLAGS), count = hotspot_pointer(vm, 0, VM_FLAG_COUNT);
    for (size_t i = 0; i < MIN(count, FLAGS_MAX); i++, flag += vm->facts[VM_FLAG_SIZE]) {
        char name[32];
        if (!page_cache_read_string(vm->memory, hotspot_pointer(vm, flag, VM_FLAG_NAME), name,
                                    sizeof name))
            break;
        for (size_t at = 0; at < COUNT_OF(wanted); at++) {
            if (!strcmp(name, wanted[at].name))
                *wanted[at].value =
                    hotspot_number(vm, hotspot_pointer(vm, flag, VM_FLAG_ADDRESS), 1);
        }
    }
}

struct field {
    uint64_t name, offset;
};

static struct field next_field(const struct hotspot_vm *vm, uint64_t *cursor)
{
    struct field field;
    if (vm->version < 21) { /* six shorts, of which the last two are the offset and a tag */
        field.name = hotspot_number(vm, *cursor + 2, 2);
        field.offset = hotspot_number(vm, *cursor + 8, 4) >> 2;
        *cursor += 12;
        return field;
    }
    field.name = hotspot_packed(vm, cursor);
    hotspot_packed(vm, cursor); /* its type */
    field.offset = hotspot_packed(vm, cursor);
    hotspot_packed(vm, cursor); /* its access */
    for (int left = __builtin_popcount(hotspot_packed(vm, cursor) & FIELD_EXTRAS); left; left--)
        hotspot_packed(vm, cursor);
    return field;
}

static uint64_t offset_of(const struct hotspot_vm *vm, enum vm_fact which, const char *wanted)
{
    uint64_t holder = hotspot_pointer(vm, 0, which);
    uint64_t cursor = hotspot_pointer(vm, holder, VM_CLASS_FIELDS) + ARRAY_DATA;
    uint64_t count = hotspot_field(vm, holder, VM_CLASS_FIELD_COUNT, 2);
    if (vm->version >= 21) {
        count = hotspot_packed(vm, &cursor);
        hotspot_packed(vm, &cursor); /* how many the VM has added */
    }
    for (size_t i = 0; i < MIN(count, FIELDS_MAX); i++) {
        struct field field = next_field(vm, &cursor);
        AUTO_BUFFER struct buffer name = {0};
        if (java_add_constant(&name, vm, hotspot_pointer(vm, holder, VM_CLASS_POOL), field.name) &&
            !strcmp(buffer_text(&name), wanted))
            return field.offset;
    }
    return 0;
}

struct java_heap java_heap_describe(const struct hotspot_vm *vm)
{
    struct java_heap heap = {vm, .thread_name = offset_of(vm, VM_THREAD_CLASS, "name"),
                             .string_value = offset_of(vm, VM_STRING_CLASS, "value"),
                             .string_coder = offset_of(vm, VM_STRING_CLASS, "coder")};
    read_flags(&heap);
    return heap;
}

static uint64_t widen(const struct hotspot_vm *vm, uint64_t narrow, enum vm_fact base,
                      enum vm_fact shift)
{
    return narrow ? hotspot_pointer(vm, 0, base) + (narrow << hotspot_field(vm, 0, shift, 4) % 32)
                  : 0;
}

static uint64_t object_at(const struct java_heap *heap, uint64_t field)
{
    if (!heap->has_narrow_oops)
        return hotspot_number(heap->vm, field, 8);
    return widen(heap->vm, hotspot_number(heap->vm, field, 4), VM_OOP_BASE, VM_OOP_SHIFT);
}

/* A collector may be moving things, so a reference can lead anywhere. */
static bool is_a(const struct java_heap *heap, uint64_t object, const char *wanted)
{
    const struct hotspot_vm *vm = heap->vm;
    uint64_t class = heap->has_compact_headers
                         ? hotspot_number(vm, object, 8) >> COMPACT_CLASS_SHIFT
                         : hotspot_number(vm, object + 8, heap->has_narrow_classes ? 4 : 8);
    if (heap->has_narrow_classes)
        class = widen(vm, class, VM_CLASS_BASE, VM_CLASS_SHIFT);
    AUTO_BUFFER struct buffer name = {0};
    return java_add_symbol(&name, vm, hotspot_pointer(vm, class, VM_CLASS_NAME)) &&
           !strcmp(buffer_text(&name), wanted);
}

const char *java_thread_name(const struct java_heap *heap, uint64_t thread, struct arena *arena)
{
    const struct hotspot_vm *vm = heap->vm;
    uint64_t object = hotspot_pointer(vm, thread, VM_THREAD_OBJECT);
    if (vm->version >= 17)
        object = hotspot_number(vm, object, 8);
    if (!object || heap->has_coloured_pointers || !heap->thread_name || !heap->string_value ||
        !heap->string_coder)
        return NULL;
    uint64_t string = object_at(heap, object + heap->thread_name);
    uint64_t array = object_at(heap, string + heap->string_value);
    if (!is_a(heap, string, "java/lang/String") || !is_a(heap, array, "[B"))
        return NULL;

    uint64_t length_at = heap->has_compact_headers ? 8 : heap->has_narrow_classes ? 12 : 16;
    uint64_t data = array + (vm->version >= 25 ? length_at + 4 : roundup(length_at + 4, 8));
    size_t width = hotspot_number(vm, string + heap->string_coder, 1) ? 2 : 1;
    size_t count = hotspot_number(vm, array + length_at, 4) / width;
    uint16_t units[NAME_UNITS_MAX];
    count = MIN(count, NAME_UNITS_MAX);
    for (size_t i = 0; i < count; i++)
        units[i] = (uint16_t)hotspot_number(vm, data + i * width, width);
    AUTO_BUFFER struct buffer name = {0};
    java_add_utf16(&name, units, count);
    return arena_string(arena, name.bytes);
}
