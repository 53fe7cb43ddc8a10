#include "backtracer/target/hook/wire_records.h"

#include <string.h>

struct signal_info wire_records_signal(const struct wire_signal *wire)
{
    return (struct signal_info){wire->number,      wire->code,       wire->address,
                                wire->sender_pid,  wire->sender_uid, wire->syscall,
                                wire->syscall_abi, wire->trap,       wire->trap_detail};
}

void wire_records_take_thread(struct thread *thread, const struct wire_thread *wire)
{
    *thread = (struct thread){
        .tid = wire->tid,
        .thread_pointer = wire->thread_pointer,
        .signal_context = wire->context,
        .handled = {wire_records_signal(&wire->handled.signal), wire->handled.pc, wire->handled.sp},
        .started_by = wire->started_by,
        .origin = wire->origin,
        .signal_stack = wire->signal_stack,
        .also_crashed = wire->flags & WIRE_THREAD_ALSO_CRASHED,
    };
    memcpy(thread->name, wire->name, sizeof thread->name - 1);
    thread_set_registers(thread, wire->registers);
}
