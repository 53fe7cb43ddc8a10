#include "backtracer/symbols/find/debug_download.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/child.h"

/* What the child sends. It is written at once, and so arrives whole or not at all. */
struct reply {
    enum {
        REPLY_PROBLEM,
        REPLY_ABSENT,
        REPLY_PATH
    } kind;
    char text[PIPE_BUF - sizeof(int)];
};

static PRINTF_LIKE(1) struct reply problem(const char *format, ...)
{
    struct reply reply = {REPLY_PROBLEM};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reply.text, sizeof reply.text, format, arguments);
    va_end(arguments);
    return reply;
}

static char *cache_directory(void)
{
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME"),
               *home = getenv("HOME");
    if (chosen)
        return alloc_string(chosen);
    return caches ? alloc_format("%s/debuginfod_client", caches)
                  : alloc_format("%s/.cache/debuginfod_client", home ? home : "");
}

/* The library gives ENOENT both for a file that no server has and for a cache it cannot make. */
static struct reply explain(int error)
{
    AUTO_FREE char *cache = cache_directory();
    if (access(cache, W_OK) != 0)
        return problem("its cache %s cannot be written; set DEBUGINFOD_CACHE_PATH", cache);
    if (error == ENOENT)
        return (struct reply){REPLY_ABSENT};
    return problem("the download failed (%s)", strerror(error));
}

static struct reply fetch(const char *build_id)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return problem("libdebuginfod cannot be loaded (%s)", dlerror());
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *client, const char *id, int id_size, char **path) =
        dlsym(library, "debuginfod_find_debuginfo");
    void *client = begin && find ? begin() : NULL;
    if (!client)
        return problem("libdebuginfod did not start");

    AUTO_FREE char *path = NULL;
    int fd = find(client, build_id, 0 /* it is in hex */, &path);
    if (fd < 0)
        return explain(-fd);
    struct reply reply = {REPLY_PATH};
    snprintf(reply.text, sizeof reply.text, "%s", path);
    return reply;
}

static _Noreturn void run_child(const char *build_id, int reply_fd)
{
    if (dup2(reply_fd, STDOUT_FILENO) < 0)
        _exit(1);
    /* A worker has no stderr, so what these print would go to whatever has its number. */
    unsetenv("DEBUGINFOD_VERBOSE");
    unsetenv("DEBUGINFOD_PROGRESS");
    struct reply reply = fetch(build_id);
    _exit(write(STDOUT_FILENO, &reply, sizeof reply) < 0);
}

static struct reply fetch_in_child(const char *build_id, struct deadline deadline)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[strspn(urls, " ")])
        return problem("DEBUGINFOD_URLS is not set");
    if (deadline_passed(deadline))
        return problem("no download starts after half of the deadline");

    int fd;
    pid_t child = child_fork(&fd);
    if (child < 0)
        return problem("no process could be started (%s)", strerror(errno));
    if (child == 0)
        run_child(build_id, fd);

    struct reply reply;
    if (!deadline_wait(deadline, fd, POLLIN))
        reply = problem("a download did not finish in half of the deadline");
    else if (read(fd, &reply, sizeof reply) != sizeof reply)
        reply = problem("libdebuginfod crashed or ran out of memory");
    child_stop(child);
    close(fd);
    return reply;
}

char *debug_download(const char *build_id, struct deadline deadline, struct results *results)
{
    struct reply reply = fetch_in_child(build_id, deadline);
    if (reply.kind == REPLY_PROBLEM)
        results_note(results, NOTE_DEBUGINFOD, "debuginfod could not be used: %s", reply.text);
    return reply.kind == REPLY_PATH ? alloc_string(reply.text) : NULL;
}
