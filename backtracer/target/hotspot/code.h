/* HotSpot's code cache, which is made of blobs: the interpreter, compiled methods and stubs. */
#pragma once

#include "backtracer/target/hotspot/vm.h"

enum blob_kind {
    BLOB_NONE,
    BLOB_INTERPRETER,
    BLOB_COMPILED,
    BLOB_NATIVE_WRAPPER, /* compiled too, but there is no bytecode */
    BLOB_DISPATCH,       /* of virtual calls. It pushes nothing */
    BLOB_ROUTINES,       /* such as arraycopy. They keep a frame pointer */
    BLOB_STUB,
};

struct code_blob {
    enum blob_kind kind;
    uint64_t address, code;
    uint64_t frame_size; /* in bytes, with the return address */
};

/* One of the methods that are active at a place in compiled code. */
struct code_scope {
    uint64_t method;
    uint32_t bytecode; /* its index */
    uint32_t caller;   /* the scope that it is inlined into, or 0 */
};

const struct code_heap *hotspot_heap_at(const struct hotspot_vm *vm, uint64_t pc);
struct code_blob hotspot_blob_at(const struct hotspot_vm *vm, uint64_t pc);

/* Whether `pc` is past the prologue and before the stubs that follow a compiled method. */
bool hotspot_is_in_body(const struct hotspot_vm *vm, const struct code_blob *blob, uint64_t pc);

/* The innermost scope of a compiled frame. Only calls and safepoints have one: elsewhere it is 0.
 */
uint32_t hotspot_scope_at(const struct hotspot_vm *vm, const struct code_blob *blob, uint64_t pc,
                          uint64_t sp);
struct code_scope hotspot_scope(const struct hotspot_vm *vm, const struct code_blob *blob,
                                uint32_t scope);
