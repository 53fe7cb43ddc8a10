#include "runtime-hook/threads/thread_list.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdalign.h>

#include "protocol/text_scan.h"
#include "runtime-hook/state/thread_slots.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/line.h"
#include "runtime-hook/sys/sys.h"

/* A /proc that was mounted in another PID namespace has other ids. It shows by lacking ours. */
static bool visit_from_proc(void (*visit)(int32_t tid, void *argument), void *argument)
{
    int directory = files_open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return false;

    int32_t self = sys_gettid();
    bool saw_self = false;
    alignas(struct dirent) char entries[8192];
    for (long size; (size = SYS(getdents64, directory, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent *entry = (const struct dirent *)(entries + at);
            int32_t tid = (int32_t)text_number(entry->d_name, 10);
            if (tid)
                visit(tid, argument);
            saw_self |= tid == self;
            at += entry->d_reclen;
        }
    }
    files_close(directory);
    return saw_self;
}

bool thread_list_visit(bool may_list, void (*visit)(int32_t tid, void *argument), void *argument)
{
    if (may_list && visit_from_proc(visit, argument))
        return true;
    visit(sys_getpid(), argument);
    thread_slots_visit(visit, argument);
    return false;
}

static void read_thread_file(int32_t tid, const char *name, char *text, size_t capacity)
{
    char path[48];
    LINE_PRINT(path, "/proc/self/task/%d/%s", (int64_t)tid, name);
    files_read(path, text, capacity);
}

bool thread_list_read_call(int32_t tid, struct sleeping_call *call)
{
    char text[256];
    read_thread_file(tid, "syscall", text, sizeof text);
    call->number = -1;
    sleeping_call_parse(call, text);
    return *text;
}

static enum thread_activity activity_of(int32_t tid, const char *status)
{
    switch (*text_after(status, "\nState:\t")) {
    case '\0':
        return sys_thread_is_gone(tid) ? THREAD_EXITED : THREAD_UNKNOWN;
    case 'Z':
    case 'X':
        return THREAD_EXITED;
    case 'R':
        return THREAD_RUNNING;
    default:
        return THREAD_ASLEEP;
    }
}

struct thread_status thread_list_inspect(int32_t tid)
{
    char status[4096];
    read_thread_file(tid, "status", status, sizeof status);
    return (struct thread_status){text_number(text_after(status, "\nSigBlk:\t"), 16),
                                  activity_of(tid, status),
                                  (uint32_t)text_number(text_after(status, "\nThreads:\t"), 10)};
}
