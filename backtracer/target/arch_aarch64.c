#include "backtracer/target/tracer.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

static bool read_set(pid_t tid, long set, void *values, size_t size)
{
    return ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){values, size}) == 0;
}

/* The kernel has them in DWARF's order: x0 to x30, sp, pc and the flags. */
bool tracer_read_registers(pid_t tid, struct wire_thread *record)
{
    _Static_assert(sizeof(struct user_regs_struct) <= sizeof record->registers, "they fit");
    return read_set(tid, NT_PRSTATUS, record->registers, sizeof(struct user_regs_struct)) &&
           read_set(tid, NT_ARM_TLS, &record->thread_pointer, sizeof record->thread_pointer);
}
