/*
 * The machine frames of HotSpot's generated code, on x86-64. An interpreted one has a frame
 * pointer. A compiled one has a fixed size, and rbp is just a register there. A caller is accepted
 * only if it is at a place where the VM knows of a call.
 */
#pragma once

#include "backtracer/arch/frame.h"
#include "backtracer/arch/registers.h"
#include "backtracer/target/hotspot/code.h"

struct java_frame {
    uint64_t pc, sp, fp;
    bool is_running;        /* as against waiting for a call to return */
    bool is_unsaved;        /* the interpreter may not have stored its place in the frame */
    uint64_t live_bytecode; /* and then this is the register that has it, or 0 */
    struct code_blob blob;
};

struct java_place {
    uint64_t method; /* 0 if the frame is not a whole one */
    uint32_t bytecode;
    bool has_bytecode;
};

struct java_frame hotspot_frame_from(const struct hotspot_vm *vm, const struct registers *registers,
                                     enum site_kind kind);

/* The frame that an anchor records as the last before the VM or native code. If none, sp is 0. */
struct java_frame hotspot_frame_anchored(const struct hotspot_vm *vm, uint64_t anchor);

/* For the frame at `call_stub_return`: the anchor of the Java frames beyond the native ones. */
uint64_t hotspot_outer_anchor(const struct hotspot_vm *vm, const struct java_frame *entry);

struct java_place hotspot_interpreted_place(const struct hotspot_vm *vm,
                                            const struct java_frame *frame);

/* Moves to the caller, if that is certain. */
bool hotspot_frame_step(const struct hotspot_vm *vm, struct java_frame *frame);
