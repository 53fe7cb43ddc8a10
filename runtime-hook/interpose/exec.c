/*
 * The exec and spawn functions, so that a new program inherits the mask that its parent set, and
 * word of a seccomp filter that would kill its hook.
 */
#include <alloca.h>
#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/signals/live.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/line.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/vfork.h"

typedef char *const *strings;

struct spawn {
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* `program` is a path or a descriptor. All is on the stack, for a vfork child or a handler. */
static int start(const void *program, strings arguments, strings environment,
                 enum next_function function, const struct spawn *spawn)
{
    char storage[sizeof SANDBOX_VARIABLE + 16];
    uint64_t deadly = sandbox_calls_with(VERDICT_KILLS, filters_latest);
    if ((deadly & ((UINT64_C(1) << CALL_FIRST_TRIED) - 1)) &&
        deadly != settings_deadly_calls_in(environment)) {
        size_t count = 0;
        while (environment && environment[count])
            count++;
        char **longer = alloca((count + 2) * sizeof *longer);
        for (longer[count + 1] = NULL; count; count--)
            longer[count] = environment[count - 1];
        LINE_PRINT(storage, SANDBOX_VARIABLE "%x", deadly);
        longer[0] = storage;
        environment = longer;
        if (function == NEXT_execv || function == NEXT_execvp)
            function = function == NEXT_execv ? NEXT_execve : NEXT_execvpe;
    }

    MASK_IS_REAL_UNTIL_RETURN;
    void *next = next_function(function);
    if (spawn)
        return ((__typeof__(&posix_spawn))next)(spawn->pid, program, spawn->actions,
                                                spawn->attributes, arguments, environment);
    /* A vfork child is no part of a dump, and would overwrite what its parent has noted. */
    bool is_own_process = !vfork_is_child();
    if (is_own_process)
        live_before_exec();
    int result = ((__typeof__(&execve))next)(program, arguments, environment);
    if (is_own_process)
        live_after_exec();
    return result;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return start(path, arguments, environment, NEXT_execve, NULL);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return start(path, arguments, environ, NEXT_execv, NULL);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return start(file, arguments, environ, NEXT_execvp, NULL);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return start(file, arguments, environment, NEXT_execvpe, NULL);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return start((void *)(intptr_t)fd, arguments, environment, NEXT_fexecve, NULL);
}

/* The list ends with NULL, and execle() has the environment after that. */
static int exec_list(const char *path, const char *first, enum next_function function, va_list rest)
{
    size_t words_after_null = function == NEXT_execve;
    size_t count = 1 + words_after_null;
    va_list counting;
    va_copy(counting, rest);
    for (const char *word = first; word; word = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char **words = alloca(count * sizeof *words);
    words[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        words[i] = va_arg(rest, char *);
    return start(path, words, words_after_null ? (strings)words[count - 1] : environ, function,
                 NULL);
}

#define DEFINE_EXEC_LIST(name, function)                                                           \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(path, first, function, rest);                                       \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

DEFINE_EXEC_LIST(execl, NEXT_execv)
DEFINE_EXEC_LIST(execlp, NEXT_execvp)
DEFINE_EXEC_LIST(execle, NEXT_execve)

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    return start(path, arguments, environment, NEXT_posix_spawn,
                 &(struct spawn){pid, actions, attributes});
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    return start(file, arguments, environment, NEXT_posix_spawnp,
                 &(struct spawn){pid, actions, attributes});
}
