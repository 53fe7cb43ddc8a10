#include "backtracer/report/waits/wait.h"

#include "backtracer/base/buffer.h"

const char *const wait_kind_names[] = {
    [WAIT_FILE] = "file",
    [WAIT_PIPE] = "pipe",
    [WAIT_TERMINAL] = "terminal",
    [WAIT_DEVICE] = "device",
    [WAIT_SOCKET] = "socket",
    [WAIT_EVENT] = "event",
    [WAIT_DESCRIPTORS] = "descriptors",
    [WAIT_FILE_LOCK] = "file-lock",
    [WAIT_SLEEP] = "sleep",
    [WAIT_SIGNAL] = "signal",
    [WAIT_CHILD] = "child",
    [WAIT_JOIN] = "join",
    [WAIT_MUTEX] = "mutex",
    [WAIT_MONITOR] = "monitor",
    [WAIT_RWLOCK] = "rwlock",
    [WAIT_CONDITION] = "condition-variable",
    [WAIT_SEMAPHORE] = "semaphore",
    [WAIT_BARRIER] = "barrier",
};

const char *wait_noun(enum wait_kind kind)
{
    static const char *const nouns[COUNT_OF(wait_kind_names)] = {
        [WAIT_SIGNAL] = "a signal",
        [WAIT_MUTEX] = "a mutex",
        [WAIT_MONITOR] = "a monitor",
        [WAIT_RWLOCK] = "a read-write lock",
        [WAIT_SEMAPHORE] = "a semaphore",
        [WAIT_BARRIER] = "a barrier",
        [WAIT_CONDITION] = "a condition variable",
    };
    return nouns[kind];
}

static void add_process(struct buffer *text, const char *words, const struct report_wait *wait)
{
    buffer_add(text, words);
    if (wait->pid)
        buffer_format(text, " %d", wait->pid);
    if (wait->process_name)
        buffer_format(text, " \"%s\"", wait->process_name);
}

static void add_object(struct buffer *text, const struct report_wait *wait)
{
    bool has_process = wait->pid || wait->process_name;
    switch (wait->kind) {
    case WAIT_FILE:
    case WAIT_PIPE:
    case WAIT_TERMINAL:
    case WAIT_DEVICE:
        buffer_format(text, " on %s %s", wait->path ? wait_kind_names[wait->kind] : "a",
                      wait->path ? wait->path : wait_kind_names[wait->kind]);
        break;
    case WAIT_SOCKET:
        buffer_format(text, " on a %s%ssocket", wait->type ? wait->type : "",
                      wait->type ? " " : "");
        break;
    case WAIT_EVENT:
        buffer_format(text, " on its %s", wait->type);
        break;
    case WAIT_DESCRIPTORS:
        buffer_add(text, ", waiting for events on its descriptors");
        break;
    case WAIT_FILE_LOCK:
        buffer_format(text, ", waiting for a lock (%s) on %s", wait->type,
                      wait->path ? wait->path : "a file");
        if (has_process)
            add_process(text, " held by process", wait);
        break;
    case WAIT_CHILD:
        add_process(text, has_process ? ", waiting for child" : ", waiting for a child", wait);
        break;
    case WAIT_JOIN:
        buffer_format(text, ", waiting to join thread %d", wait->tid);
        break;
    default:
        if (wait_noun(wait->kind))
            buffer_format(text, ", waiting for %s", wait_noun(wait->kind));
        if (wait->tid)
            buffer_format(text, " held by thread %d", wait->tid);
        else if (wait->is_held_by_readers)
            buffer_add(text, " held by readers");
    }
}

const char *wait_summarize(const struct report_wait *wait, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, wait->call ? wait->call : "a system call");
    if (wait->is_timed)
        buffer_add(&text, " with a timeout");
    add_object(&text, wait);
    return arena_string(arena, text.bytes);
}
