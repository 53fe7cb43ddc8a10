/* Modifiers that run the remaining steps from an unusual place or moment. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

/* For callbacks that take no argument of ours. */
static char **pending;

OPAQUE static void signal_handler(UNUSED int number)
{
    proceed(pending);
}

STEP(in_signal_handler)
{
    pending = rest;
    signal(SIGUSR1, signal_handler);
    raise(SIGUSR1); /* @in_signal_handler */
}

OPAQUE static int compare_items(UNUSED const void *a, UNUSED const void *b)
{
    proceed(pending);
    return 0;
}

STEP(in_qsort)
{
    int items[] = {3, 1, 2};
    pending = rest;
    qsort(items, sizeof items / sizeof *items, sizeof *items, compare_items); /* @in_qsort */
}

/* The argument is the path of plugin.c, built as a library. */
STEP(in_library)
{
    void *library = dlopen(argument, RTLD_NOW);
    REQUIRE(library);
    void (*plugin_call)(void (*)(char **), char **) = dlsym(library, "plugin_call");
    plugin_call(proceed, rest);
}

OPAQUE static void exit_handler(void)
{
    proceed(pending);
}

STEP(in_atexit)
{
    pending = rest;
    atexit(exit_handler);
    exit(0);
}

/* The parent prints the child's pid and the signal that killed it, and runs on. */
STEP(in_forked_child)
{
    pid_t child = fork();
    if (child == 0) {
        proceed(rest);
        _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    printf("%d %d\n", child, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

STEP(in_directory)
{
    REQUIRE(chdir(argument) == 0);
    proceed(rest);
}
