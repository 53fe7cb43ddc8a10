#include "backtracer/arch/fault.h"

struct signal_info fault_of_siginfo(const siginfo_t *info)
{
    if (info->si_code <= 0)
        return (struct signal_info){info->si_signo, info->si_code, .sender_pid = info->si_pid,
                                    .sender_uid = info->si_uid};
    struct signal_info signal = {info->si_signo, info->si_code, (uintptr_t)info->si_addr};
    if (info->si_signo == SIGSYS) {
        signal.syscall = info->si_syscall;
        signal.syscall_abi = info->si_arch;
    }
    return signal;
}

struct signal_info fault_read_siginfo(struct page_cache *memory, uint64_t address)
{
    siginfo_t info;
    return page_cache_read(memory, address, &info, sizeof info) ? fault_of_siginfo(&info)
                                                                : (struct signal_info){0};
}
