#include "backtracer/target/tracer.h"

#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "backtracer/util/alloc.h"

static uint64_t peek(pid_t tid, size_t offset)
{
    return (uint64_t)ptrace(PTRACE_PEEKUSER, tid, offset, 0);
}

bool tracer_read_registers(pid_t tid, struct wire_thread *record)
{
    /* libunwind numbers them as DWARF does, and has no number for the last two. */
    void *thread = alloc_check(_UPT_create(tid));
    bool is_read = true;
    for (int number = 0; is_read && number <= UNW_X86_64_RIP; number++)
        is_read = _UPT_access_reg(NULL, number, &record->registers[number], false, thread) == 0;
    _UPT_destroy(thread);
    record->registers[UNW_X86_64_RIP + 1] = peek(tid, offsetof(struct user, regs.eflags));
    record->thread_pointer = peek(tid, offsetof(struct user, regs.fs_base));
    return is_read;
}
