#include "backtracer/target/request/presence.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "backtracer/base/code_owner.h"
#include "backtracer/target/memory/memory_map.h"
#include "protocol/dump_request.h"
#include "protocol/option_parser.h"
#include "protocol/signal_names.h"

/* Go's runtime catches nearly all 64 signals, and so the hook's two as well. */
enum {
    CAUGHT_PLAUSIBLE_MAX = 48
};

static bool is_stopped(const struct tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++) {
        if (tasks->all[i].state != 'T' && tasks->all[i].state != 't')
            return false;
    }
    return true;
}

/* With these options, a handler for a request signal is the program's own. */
static bool is_turned_off(const struct task *task)
{
    AUTO_BUFFER struct buffer block = {0};
    task_read_file(task, "environ", &block);
    for (size_t at = 0; at < block.length; at += strlen(block.bytes + at) + 1) {
        if (strncmp(block.bytes + at, "INQUEST=", strlen("INQUEST=")) == 0) {
            struct options options;
            options_parse(&options, block.bytes + at + strlen("INQUEST="));
            return !options.dump || options.enable == WHEN_NO;
        }
    }
    return false;
}

static bool has_signature(const struct task *task)
{
    int request =
        task->ignored & SIGNAL_BIT(REQUEST_SIGNAL) ? REQUEST_SPARE_SIGNAL : REQUEST_SIGNAL;
    uint64_t signals = SIGNAL_BIT(request) | SIGNAL_BIT(STOP_SIGNAL);
    return (task->caught & signals) == signals &&
           __builtin_popcountll(task->caught) <= CAUGHT_PLAUSIBLE_MAX;
}

static enum presence refuse(struct buffer *problem, const char *why)
{
    buffer_add(problem, why);
    return PRESENCE_NONE;
}

static bool has_hook(struct buffer *maps)
{
    CLEANUP(memory_map_deinit) struct memory_map map = {0};
    memory_map_parse(&map, maps->bytes);
    for (size_t i = 0; i < map.count; i++) {
        if (map.mappings[i].executable && code_owner_of_image(map.mappings[i].path) == OWNER_HOOK)
            return true;
    }
    return false;
}

static enum presence find_hook(const struct task *task, struct buffer *problem)
{
    AUTO_BUFFER struct buffer map = {0};
    int error = task_read_file(task, "maps", &map);
    bool is_hidden = error == EACCES || error == EPERM;
    if (!is_hidden && !map.length)
        return refuse(problem, "it has no memory map: it is exiting, or is a kernel thread");
    if (!is_hidden && !has_hook(&map))
        return refuse(problem, "it runs without the hook");
    if (kill(task->pid, 0) != 0 && errno == EPERM)
        return refuse(problem, "permission denied: that takes its own user, or root with CAP_KILL");
    if (is_hidden && has_signature(task))
        return PRESENCE_INFERRED;
    if (is_turned_off(task))
        return refuse(problem, PRESENCE_TURNED_OFF);
    bool may_listen =
        !task->shows_signals || ((task->caught | task->ignored) & SIGNAL_BIT(REQUEST_SIGNAL));
    /* The hook stops listening under a filter that would kill it for answering. */
    if (!may_listen && task->is_filtered)
        return refuse(problem, "no hook listens in it, which may be because of its seccomp filter; "
                               "run this command where it may trace");
    if (is_hidden && !task->shows_signals)
        return refuse(problem, "/proc shows us neither its memory map nor its signals, so whether "
                               "it has the hook is unknown; run this command as its own user");
    if (is_hidden)
        return refuse(problem, "it shows no sign of a hook that answers, and to look closer "
                               "takes CAP_SYS_PTRACE");
    if (!may_listen)
        return refuse(problem, PRESENCE_TURNED_OFF);
    return PRESENCE_SEEN;
}

static bool is_process(pid_t pid, const struct task *first, struct buffer *problem)
{
    if (first && first->pid == pid)
        return true;
    if (first)
        buffer_format(problem, "that is the id of a thread, whose process is %d", first->pid);
    else if (task_read(&(struct task){0}, pid, pid))
        buffer_add(problem, "it has exited, and is a zombie until its parent waits for it");
    else if (kill(pid, 0) != 0 && errno == ESRCH)
        buffer_add(problem, "no such process");
    else
        buffer_add(problem, "/proc does not show it");
    return false;
}

bool presence_rules_out_dump(pid_t pid, struct buffer *problem)
{
    struct task first;
    if (!is_process(pid, task_read_first(&first, pid) ? &first : NULL, problem))
        return true;
    /* A hook that has yet to load has published nothing. */
    AUTO_BUFFER struct buffer map = {0};
    bool is_off = is_turned_off(&first) && !task_read_file(&first, "maps", &map) && has_hook(&map);
    buffer_add(problem, is_off ? PRESENCE_TURNED_OFF : "");
    return is_off;
}

enum presence presence_of(pid_t pid, struct tasks *tasks, struct buffer *problem)
{
    buffer_truncate(problem, 0);
    tasks_read(tasks, pid);
    const struct task *first = tasks->count ? tasks->all : NULL;
    if (!is_process(pid, first, problem))
        return PRESENCE_NONE;
    enum presence presence = find_hook(first, problem);
    if (presence == PRESENCE_NONE || !is_stopped(tasks))
        return presence;
    if (first->tracer)
        buffer_format(problem, "it is stopped by a debugger, process %d", first->tracer);
    else
        buffer_format(problem, "it is stopped, and cannot answer until 'kill -CONT %d'", pid);
    return PRESENCE_NONE;
}
