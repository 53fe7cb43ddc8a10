/*
 * Java frames are walked here again, from the VM's own anchors, so that they do not depend on what
 * the unwinder had to guess in the native code between them.
 */
#include "backtracer/inspect/runtimes/hotspot/hotspot.h"

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/runtimes/hotspot/java_threads.h"
#include "backtracer/inspect/runtimes/hotspot/methods.h"
#include "backtracer/inspect/runtimes/hotspot/thread_names.h"
#include "backtracer/target/hotspot/frame.h"
#include "backtracer/target/sleepers.h"

enum {
    INLINED_MAX = 256
};

struct walk {
    struct script_reading *reading;
    const struct hotspot_vm *vm;
    struct java_methods *methods;
    size_t index; /* of the thread */
    const struct java_thread *thread;
    const struct machine_stack *stack;
    size_t next;    /* the first machine frame that has not been passed */
    size_t machine; /* the one that runs the current frame */
    bool is_full;
};

/* Takes the last generated machine frame that starts no further out. */
static void pair(struct walk *walk, const struct java_frame *frame)
{
    for (; walk->next < walk->stack->count; walk->next++) {
        uint64_t pc = machine_stack_at(walk->stack, walk->next)->pc;
        if (!hotspot_heap_at(walk->vm, pc))
            continue;
        struct registers registers = machine_stack_registers(walk->stack, walk->next);
        if (!registers_has(&registers, (uint64_t)arch.sp)) {
            /* So deep that only addresses were kept. An anchor's is not quite the return address.
             */
            if (hotspot_blob_at(walk->vm, pc).address == frame->blob.address)
                walk->machine = walk->next++;
            return;
        }
        if (registers.values[arch.sp] > frame->sp)
            return;
        walk->machine = walk->next;
    }
}

static bool add(struct walk *walk, struct java_place place, bool inlined)
{
    const struct java_method *method = java_method_at(walk->methods, place.method);
    if (!method || method->is_hidden)
        return method;
    uint32_t line = place.has_bytecode ? java_method_line(walk->vm, method, place.bytecode) : 0;
    struct script_frame frame = {walk->machine, method->name, method->file, line, 0, inlined};
    walk->is_full = !script_add_frame(walk->reading, walk->index, frame);
    return !walk->is_full;
}

static bool add_compiled(struct walk *walk, const struct java_frame *frame)
{
    uint64_t compiled = hotspot_pointer(walk->vm, frame->blob.address, VM_NMETHOD_METHOD);
    uint32_t next = hotspot_scope_at(walk->vm, &frame->blob, frame->pc, frame->sp);
    if (!next)
        return add(walk, (struct java_place){compiled}, false);
    for (int depth = 0; depth < INLINED_MAX; depth++) {
        struct code_scope scope = hotspot_scope(walk->vm, &frame->blob, next);
        next = scope.caller;
        if ((!next && scope.method != compiled) ||
            !add(walk, (struct java_place){scope.method, scope.bytecode, true}, next))
            return false;
        if (!next)
            return true;
    }
    return false;
}

static bool add_frame(struct walk *walk, const struct java_frame *frame)
{
    if (frame->blob.kind == BLOB_INTERPRETER)
        return add(walk, hotspot_interpreted_place(walk->vm, frame), false);
    if (frame->blob.kind == BLOB_COMPILED || frame->blob.kind == BLOB_NATIVE_WRAPPER)
        return add_compiled(walk, frame);
    return true;
}

/* A thread that runs Java code, or a leaf of the VM, has no anchor. */
static struct java_frame first_frame(const struct walk *walk)
{
    const struct hotspot_vm *vm = walk->vm;
    uint64_t anchor = walk->thread->address + vm->facts[VM_THREAD_ANCHOR];
    struct java_frame anchored = hotspot_frame_anchored(vm, anchor);
    bool is_sound = true;
    for (size_t i = 0; i < walk->stack->count; i++) {
        const struct machine_frame *frame = machine_stack_at(walk->stack, i);
        is_sound &= frame->trust <= TRUST_CFI && !frame->follows_gap;
        if (!hotspot_heap_at(vm, frame->pc))
            continue;
        /* An anchor without a pc counts on a call, which a running stub has yet to make. */
        if (anchored.sp &&
            (frame->kind == SITE_RETURN || hotspot_pointer(vm, anchor, VM_ANCHOR_PC)))
            break;
        struct registers registers = machine_stack_registers(walk->stack, i);
        if (!is_sound || !registers_has(&registers, (uint64_t)arch.sp))
            return (struct java_frame){.sp = walk->thread->stack_start}; /* no walk gets past it */
        struct java_frame first = hotspot_frame_from(vm, &registers, frame->kind);
        /* The interpreter also calls leaves while it has no frame of its own. */
        first.is_running |= first.blob.kind == BLOB_INTERPRETER;
        return first;
    }
    return anchored;
}

/* Whether it reached the thread's first Java frame. */
static bool walk_frames(struct walk *walk)
{
    struct java_frame frame = first_frame(walk);
    for (size_t steps = 0; frame.sp; steps++) {
        if (steps == SCRIPT_FRAMES_MAX || frame.sp < walk->thread->stack_start ||
            frame.sp >= walk->thread->stack_end)
            return false;
        pair(walk, &frame);
        if (frame.pc == walk->vm->call_stub_return) {
            uint64_t sp = frame.sp;
            frame = hotspot_frame_anchored(walk->vm, hotspot_outer_anchor(walk->vm, &frame));
            if (frame.sp && frame.sp <= sp)
                return false;
        } else if (!add_frame(walk, &frame) || !hotspot_frame_step(walk->vm, &frame)) {
            return false;
        }
    }
    return true;
}

static void read_stack(struct walk *walk, struct thread *thread)
{
    struct inspection *inspection = walk->reading->inspection;
    const char *why = NULL;
    if (thread->state == THREAD_MISSED)
        why = "it did not stop";
    else if (hotspot_pointer(walk->vm, walk->thread->address, VM_THREAD_DEOPTIMIZING))
        why = "the JVM was rebuilding its frames";
    else if (!walk_frames(walk) && !walk->is_full)
        why = "a Java frame is half built or damaged, or its caller is not on the stack";

    struct script_stack *scripts = &inspection->scripts[walk->index];
    if (thread->state == THREAD_ASLEEP && scripts->count &&
        sleeper_has_woken(inspection->process->target, thread)) {
        scripts->count = 0;
        why = "it woke while they were read";
    }
    if (why)
        script_note_partial(walk->reading, walk->index, why);
}

static void forget_methods(struct java_methods *methods)
{
    address_table_deinit(&methods->known);
}

void hotspot_read_threads(struct script_reading *reading, const struct hotspot_vm *vm)
{
    struct snapshot *snapshot = reading->inspection->snapshot;
    struct report *report = reading->inspection->report;
    CLEANUP(forget_methods) struct java_methods methods = {vm, &report->arena};
    CLEANUP(java_threads_deinit) struct java_threads threads = {0};
    java_threads_read(&threads, vm, &snapshot->threads);
    struct java_heap heap = java_heap_describe(vm);
    for (size_t i = 0; i < report->thread_count; i++) {
        struct snapshot_thread *selected = &snapshot->selected[i];
        const struct java_thread *thread = java_threads_find(&threads, selected->thread->tid);
        if (!thread)
            continue;
        if (deadline_passed(snapshot->deadline)) {
            report->notes.incomplete = true;
            script_note_partial(reading, i, "there was no time for it or the later threads");
            return;
        }
        report->threads[i]->script_name = java_thread_name(&heap, thread->address, &report->arena);
        if (reading->wants_only_names)
            continue;
        struct walk walk = {
            reading, vm, &methods, i, thread, &selected->stack, .machine = SCRIPT_UNPAIRED};
        read_stack(&walk, selected->thread);
        report->threads[i]->waits_for = java_threads_blocker(&threads, vm, thread);
        report->threads[i]->waits_for_monitor = report->threads[i]->waits_for;
    }
}

void hotspot_read(struct script_reading *reading)
{
    struct inspection *inspection = reading->inspection;
    struct hotspot_vm vm;
    if (hotspot_open(&vm, inspection->process->memory, reading->image))
        hotspot_read_threads(reading, &vm);
    else if (!vm.version)
        script_note_unknown(reading, "this JVM");
    else
        script_note_unknown(reading, arena_format(&inspection->report->arena, "Java %d on %s",
                                                  vm.version, arch.name));
}
