#include "backtracer/target/activity/thread_call.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/deadline.h"
#include "backtracer/target/procfs.h"
#include "protocol/dump_request.h"

enum {
    CALL_TEXT_MAX = 256,
    HANDLER_FRAMES_MAX = 4096, /* bytes between a stopped thread's sp and its siginfo */
    CLOCKS_MAX = 16,
    POLLED_MAX = 1 << 20,
};

/* The hook has put what /proc said of the call into the signal that stopped the thread. */
static void recover_from_signal(const struct task_files *files, struct page_cache *memory,
                                const struct thread *thread, struct interrupted_call *found)
{
    char name[sizeof "../2147483647/syscall"];
    snprintf(name, sizeof name, "../%d/syscall", task_files_id(files, thread->tid));
    AUTO_BUFFER struct buffer text = {0};
    procfs_read(files->target, name, &text, CALL_TEXT_MAX);
    struct sleeping_call in_handler;
    if (!sleeping_call_parse(&in_handler, buffer_text(&text)))
        return;
    uint32_t digest = sleeping_call_digest(&found->call);
    struct wire_siginfo info;
    for (uint64_t at = 0;
         at < HANDLER_FRAMES_MAX && page_cache_read(memory, in_handler.sp + at, &info, sizeof info);
         at += sizeof(uint64_t)) {
        if (info.code == SI_QUEUE && info.call_digest == digest) {
            found->call.number = info.call_number;
            found->call.arguments[0] = info.first_argument;
            found->lacks_first_argument = false;
            return;
        }
    }
}

static bool is_time(struct page_cache *memory, uint64_t address)
{
    struct timespec time;
    return address % sizeof time.tv_sec == 0 &&
           page_cache_read(memory, address, &time, sizeof time) && time.tv_sec >= 0 &&
           (uint64_t)time.tv_nsec < NS_PER_SECOND;
}

/* Few programs poll 128 or 137 descriptors with a time in the next register. */
static bool is_timed_futex_wait(struct page_cache *memory, const uint64_t *arguments)
{
    uint32_t operation = (uint32_t)arguments[1] & (uint32_t)FUTEX_CMD_MASK;
    bool is_wait = operation == FUTEX_WAIT_BITSET ? (uint32_t)arguments[5] == UINT32_MAX
                                                  : (uint32_t)arguments[1] == FUTEX_WAIT_PRIVATE;
    return is_wait && is_time(memory, arguments[3]);
}

/* Only four calls are resumed by restart_syscall, and it leaves their arguments in place. */
static int64_t number_behind_restart(struct page_cache *memory, const uint64_t *arguments)
{
    if (is_timed_futex_wait(memory, arguments))
        return SYS_futex;
    if (arguments[0] < CLOCKS_MAX && !arguments[1] && is_time(memory, arguments[2]))
        return SYS_clock_nanosleep;
#ifdef SYS_poll
    if (arguments[1] && arguments[1] < POLLED_MAX)
        return SYS_poll;
#endif
    return arguments[1] && is_time(memory, arguments[0]) ? SYS_nanosleep : CALL_NUMBER_UNKNOWN;
}

/* A thread that was about to make a call looks like one that was rewound to make it again. */
static bool was_only_about_to_call(const struct thread *thread, const struct sleeping_call *call)
{
    if (thread->registers.values[arch.pc] == call->pc)
        return false;
    switch (call->number) {
#ifdef SYS_open
    case SYS_open:
#endif
    case SYS_openat:
    case SYS_ioctl:
    case SYS_splice:
    case SYS_tee:
    case SYS_vmsplice:
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
        return false;
    case SYS_fcntl:
        return (int)call->arguments[1] != F_SETLKW && (int)call->arguments[1] != F_OFD_SETLKW;
    case SYS_futex:
        return ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAKE;
    default:
        return sleeping_call_kind(call) == SLEEP_OTHER;
    }
}

bool thread_call_find(const struct task_files *files, struct page_cache *memory,
                      const struct thread *thread, const struct registers *innermost,
                      struct interrupted_call *found)
{
    struct sleeping_call *call = &found->call;
    if (thread->state == THREAD_STOPPED) {
        if (!system_call_interrupted(memory, &thread->registers, found) ||
            was_only_about_to_call(thread, call))
            return false;
    } else if (thread->has_call_number) {
        *found = (struct interrupted_call){{.sp = thread->registers.values[arch.sp]}};
        for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
            call->arguments[i] = thread->registers.values[arch.call_arguments[i]];
    } else {
        return false;
    }
    if (thread->has_call_number)
        call->number = thread->call_number;

    if (call->number == CALL_NUMBER_UNKNOWN)
        call->number = system_call_number_in_code(memory, innermost);
    if (call->number == CALL_NUMBER_UNKNOWN || found->lacks_first_argument)
        recover_from_signal(files, memory, thread, found);
    if (call->number == CALL_NUMBER_UNKNOWN && is_timed_futex_wait(memory, call->arguments))
        call->number = SYS_futex;
    if (call->number == SYS_restart_syscall) {
        call->number = system_call_number_in_code(memory, innermost);
        if (call->number == CALL_NUMBER_UNKNOWN)
            call->number = number_behind_restart(memory, call->arguments);
    }
    return true;
}
