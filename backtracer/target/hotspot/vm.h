/*
 * A HotSpot virtual machine, as it describes itself to debuggers: its VMStructs give the offsets of
 * fields, the addresses of static ones, the sizes of types and some constants, all by name.
 */
#pragma once

#include "backtracer/target/process.h"

enum vm_fact {
    VM_VERSION,
    VM_HEAPS,
    VM_LIST_LENGTH,
    VM_LIST_DATA,
    VM_HEAP_MEMORY,
    VM_HEAP_SEGMENT_MAP,
    VM_HEAP_SEGMENT_SHIFT,
    VM_SPACE_LOW,
    VM_SPACE_HIGH,
    VM_BLOCK_USED,
    VM_BLOCK_SIZE,
    VM_BLOB_NAME,
    VM_BLOB_CODE,
    VM_BLOB_FRAME_SIZE,
    VM_BLOB_FRAME_COMPLETE,
    VM_CALL_STUB_RETURN,
    VM_NMETHOD_METHOD,
    VM_NMETHOD_STUBS,
    VM_NMETHOD_DEOPT,
    VM_NMETHOD_DEOPT_HANDLE,
    VM_NMETHOD_ORIGINAL_PC,
    VM_NMETHOD_PCS,
    VM_NMETHOD_PCS_END,
    VM_NMETHOD_SCOPES,
    VM_NMETHOD_METADATA,
    VM_PC_OFFSET,
    VM_PC_SCOPE,
    VM_PC_SIZE,
    VM_METHOD_BODY,
    VM_BODY_POOL,
    VM_BODY_FLAGS,
    VM_BODY_CODE_SIZE,
    VM_BODY_NAME,
    VM_BODY_SIZE,
    VM_POOL_CLASS,
    VM_POOL_LENGTH,
    VM_POOL_SIZE,
    VM_SOURCE_FILE,
    VM_CLASS_NAME,
    VM_CLASS_POOL,
    VM_CLASS_FIELDS,
    VM_SYMBOL_LENGTH,
    VM_SYMBOL_TEXT,
    VM_THREADS,
    VM_THREAD_OS,
    VM_THREAD_OBJECT,
    VM_THREAD_ANCHOR,
    VM_THREAD_STACK_BASE,
    VM_THREAD_STACK_SIZE,
    VM_THREAD_DEOPTIMIZING,
    VM_THREAD_MONITOR,
    VM_OS_PTHREAD,
    VM_ANCHOR_SP,
    VM_ANCHOR_PC,
    VM_ANCHOR_FP,
    VM_WRAPPER_ANCHOR,
    VM_MONITOR_OWNER,
    VM_MONITOR_OBJECT,
    VM_THREAD_CLASS,
    VM_STRING_CLASS,
    VM_OOP_BASE,
    VM_OOP_SHIFT,
    VM_CLASS_BASE,
    VM_CLASS_SHIFT,
    VM_FLAGS,
    VM_FLAG_COUNT,
    VM_FLAG_NAME,
    VM_FLAG_ADDRESS,
    VM_FLAG_SIZE,

    VM_FIRST_OPTIONAL, /* only some versions have the rest */
    VM_THREAD_NEXT = VM_FIRST_OPTIONAL,
    VM_THREADS_LENGTH,
    VM_THREADS_DATA,
    VM_THREAD_OWNER_ID,
    VM_THREAD_LOCKS,
    VM_LOCKS_TOP,
    VM_LOCKS_BASE,
    VM_METHOD_FLAGS,
    VM_CLASS_FIELD_COUNT,
    VM_BLOB_MUTABLE_DATA,
    VM_NMETHOD_IMMUTABLE_DATA,
    VM_FACT_COUNT
};

enum {
    VM_HEAPS_MAX = 8
};

struct hotspot_vm {
    struct page_cache *memory;
    int version; /* 0 if even that is unknown */
    uint64_t facts[VM_FACT_COUNT];
    struct code_heap {
        uint64_t start, end, segment_map;
        unsigned segment_shift;
    } heaps[VM_HEAPS_MAX];
    size_t heap_count;
    uint64_t call_stub_return; /* where Java code returns to the C++ that called it */
};

/* False unless the image is a version that we know, on a CPU whose frames we know. */
bool hotspot_open(struct hotspot_vm *vm, struct page_cache *memory, const struct image *image);

/* The part of that which follows the facts and the version. */
void hotspot_find_code(struct hotspot_vm *vm);

/* An unsigned number of `size` bytes. What cannot be read is 0, which no check accepts. */
uint64_t hotspot_number(const struct hotspot_vm *vm, uint64_t address, size_t size);

/* The next of a stream of numbers that take one to five bytes each. */
uint32_t hotspot_packed(const struct hotspot_vm *vm, uint64_t *cursor);

/* `object` is 0 for a static field. */
static inline uint64_t hotspot_field(const struct hotspot_vm *vm, uint64_t object,
                                     enum vm_fact field, size_t size)
{
    return hotspot_number(vm, object + vm->facts[field], size);
}

static inline uint64_t hotspot_pointer(const struct hotspot_vm *vm, uint64_t object,
                                       enum vm_fact field)
{
    return hotspot_field(vm, object, field, sizeof(uint64_t));
}
