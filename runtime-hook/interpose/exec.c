/* The exec and spawn functions, so that a new program inherits the mask that its parent set. */
#include <alloca.h>
#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#include "runtime-hook/crash/live.h"
#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/interpose/vfork.h"

static void unblock_at(const uint64_t *hidden)
{
    masks_unblock_hidden(*hidden);
}

#define BLOCK_HIDDEN_UNTIL_RETURN                                                                  \
    __attribute__((cleanup(unblock_at), unused)) uint64_t hidden = masks_block_hidden()

static uint64_t begin_exec(void)
{
    /* A vfork child is no part of a dump, and would overwrite what its parent has noted. */
    if (!vfork_is_child())
        live_before_exec();
    return masks_block_hidden();
}

static void undo_exec(const uint64_t *hidden)
{
    masks_unblock_hidden(*hidden);
    if (!vfork_is_child())
        live_after_exec();
}

#define PREPARE_FOR_EXEC __attribute__((cleanup(undo_exec), unused)) uint64_t hidden = begin_exec()

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    PREPARE_FOR_EXEC;
    return NEXT(execve)(path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    PREPARE_FOR_EXEC;
    return NEXT(execv)(path, arguments);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    PREPARE_FOR_EXEC;
    return NEXT(execvp)(file, arguments);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    PREPARE_FOR_EXEC;
    return NEXT(execvpe)(file, arguments, environment);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    PREPARE_FOR_EXEC;
    return NEXT(fexecve)(fd, arguments, environment);
}

enum list_form {
    LIST_PLAIN,
    LIST_SEARCHING_PATH,
    LIST_WITH_ENVIRONMENT
};

/* On the stack, since the caller may be a vfork child or a signal handler. */
static int exec_list(enum list_form form, const char *path, const char *first, va_list rest)
{
    va_list counting;
    va_copy(counting, rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char **arguments = alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);

    PREPARE_FOR_EXEC;
    if (form == LIST_WITH_ENVIRONMENT)
        return NEXT(execve)(path, arguments, va_arg(rest, char *const *));
    return form == LIST_PLAIN ? NEXT(execv)(path, arguments) : NEXT(execvp)(path, arguments);
}

#define DEFINE_EXEC_LIST(name, form)                                                               \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(form, path, first, rest);                                           \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

DEFINE_EXEC_LIST(execl, LIST_PLAIN)
DEFINE_EXEC_LIST(execlp, LIST_SEARCHING_PATH)
DEFINE_EXEC_LIST(execle, LIST_WITH_ENVIRONMENT)

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    BLOCK_HIDDEN_UNTIL_RETURN;
    return NEXT(posix_spawn)(pid, path, actions, attributes, arguments, environment);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    BLOCK_HIDDEN_UNTIL_RETURN;
    return NEXT(posix_spawnp)(pid, file, actions, attributes, arguments, environment);
}
