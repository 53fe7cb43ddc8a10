#include "backtracer/target/hotspot/code.h"

#include <string.h>

enum {
    SEGMENT_FREE = 0xff,
    SEGMENT_HOPS_MAX = 4096,
    FRAME_WORDS_MAX = 1 << 20,
};

const struct code_heap *hotspot_heap_at(const struct hotspot_vm *vm, uint64_t pc)
{
    for (const struct code_heap *heap = vm->heaps; heap < vm->heaps + vm->heap_count; heap++) {
        if (pc >= heap->start && pc < heap->end)
            return heap;
    }
    return NULL;
}

/* Each byte of the map says how many segments to go back, towards the block's first. */
static uint64_t block_at(const struct hotspot_vm *vm, const struct code_heap *heap, uint64_t pc)
{
    uint64_t segment = (pc - heap->start) >> heap->segment_shift;
    for (int hops = 0; hops < SEGMENT_HOPS_MAX; hops++) {
        uint64_t back = hotspot_number(vm, heap->segment_map + segment, 1);
        if (!back)
            return heap->start + (segment << heap->segment_shift);
        if (back == SEGMENT_FREE || back > segment)
            break;
        segment -= back;
    }
    return 0;
}

static enum blob_kind kind_named(const char *name)
{
    static const struct {
        const char *prefix;
        enum blob_kind kind;
    } kinds[] = {
        {"Interpreter", BLOB_INTERPRETER},       {"nmethod", BLOB_COMPILED},
        {"native nmethod", BLOB_NATIVE_WRAPPER}, {"vtable chunks", BLOB_DISPATCH},
        {"StubRoutines", BLOB_ROUTINES},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!strncmp(name, kinds[i].prefix, strlen(kinds[i].prefix)))
            return kinds[i].kind;
    }
    return BLOB_STUB;
}

/* A field that was a pointer until it became an offset from `base`. */
static uint64_t place_in(const struct hotspot_vm *vm, uint64_t blob, enum vm_fact field,
                         uint64_t base)
{
    return vm->version >= 25 ? base + hotspot_field(vm, blob, field, 4)
                             : hotspot_pointer(vm, blob, field);
}

struct code_blob hotspot_blob_at(const struct hotspot_vm *vm, uint64_t pc)
{
    const struct code_heap *heap = hotspot_heap_at(vm, pc);
    uint64_t block = heap ? block_at(vm, heap, pc) : 0;
    uint64_t blob = block + vm->facts[VM_BLOCK_SIZE];
    char name[16];
    if (!block || !hotspot_field(vm, block, VM_BLOCK_USED, 1) ||
        !page_cache_read_string(vm->memory, hotspot_pointer(vm, blob, VM_BLOB_NAME), name,
                                sizeof name))
        return (struct code_blob){0};
    uint64_t code = place_in(vm, blob, VM_BLOB_CODE, blob);
    uint64_t words = hotspot_field(vm, blob, VM_BLOB_FRAME_SIZE, 4);
    return (struct code_blob){pc < code ? BLOB_NONE : kind_named(name), blob, code,
                              words < FRAME_WORDS_MAX ? 8 * words : 0};
}

bool hotspot_is_in_body(const struct hotspot_vm *vm, const struct code_blob *blob, uint64_t pc)
{
    int16_t complete = (int16_t)hotspot_field(vm, blob->address, VM_BLOB_FRAME_COMPLETE, 2);
    return complete >= 0 && pc >= blob->code + (uint64_t)complete &&
           (blob->kind != BLOB_COMPILED ||
            pc < blob->address + hotspot_field(vm, blob->address, VM_NMETHOD_STUBS, 4));
}

static uint64_t tables_of(const struct hotspot_vm *vm, uint64_t nmethod)
{
    return vm->version >= 25 ? hotspot_pointer(vm, nmethod, VM_NMETHOD_IMMUTABLE_DATA) : nmethod;
}

uint32_t hotspot_scope_at(const struct hotspot_vm *vm, const struct code_blob *blob, uint64_t pc,
                          uint64_t sp)
{
    uint64_t nmethod = blob->address, size = vm->facts[VM_PC_SIZE];
    if (blob->kind != BLOB_COMPILED || !size)
        return 0;
    /* A frame that is to be deoptimised returns to a handler, and keeps its true place in a slot.
     */
    if (pc == place_in(vm, nmethod, VM_NMETHOD_DEOPT, nmethod) ||
        pc == place_in(vm, nmethod, VM_NMETHOD_DEOPT_HANDLE, nmethod))
        pc = hotspot_number(vm, sp + hotspot_field(vm, nmethod, VM_NMETHOD_ORIGINAL_PC, 4), 8);

    uint64_t first = hotspot_field(vm, nmethod, VM_NMETHOD_PCS, 4);
    uint64_t low = 0;
    uint64_t high = less_or_zero(hotspot_field(vm, nmethod, VM_NMETHOD_PCS_END, 4), first) / size;
    first += tables_of(vm, nmethod);
    while (low < high) {
        uint64_t middle = (low + high) / 2, entry = first + middle * size;
        int32_t offset = (int32_t)hotspot_field(vm, entry, VM_PC_OFFSET, 4);
        uint64_t described = blob->code + (uint64_t)(int64_t)offset;
        if (described == pc)
            return (uint32_t)hotspot_field(vm, entry, VM_PC_SCOPE, 4);
        if (described < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

struct code_scope hotspot_scope(const struct hotspot_vm *vm, const struct code_blob *blob,
                                uint32_t scope)
{
    uint64_t nmethod = blob->address;
    uint64_t cursor = place_in(vm, nmethod, VM_NMETHOD_SCOPES, tables_of(vm, nmethod)) + scope;
    uint64_t metadata =
        (vm->version >= 25 ? hotspot_pointer(vm, nmethod, VM_BLOB_MUTABLE_DATA) : nmethod) +
        hotspot_field(vm, nmethod, VM_NMETHOD_METADATA, 4);
    uint32_t caller = hotspot_packed(vm, &cursor);
    uint64_t method = hotspot_packed(vm, &cursor);   /* from 1 */
    uint32_t bytecode = hotspot_packed(vm, &cursor); /* likewise: 0 is the method's entry */
    return (struct code_scope){method ? hotspot_number(vm, metadata + 8 * (method - 1), 8) : 0,
                               bytecode ? bytecode - 1 : 0, caller};
}
