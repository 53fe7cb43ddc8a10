/* Programs whose use of stacks and descriptors the hook could get in the way of. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

static void use_much_stack(UNUSED int number)
{
    char buffer[200 * 1024];
    memset(buffer, 1, sizeof buffer);
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

/* It asks for an alternate stack and sets none, so it expects the thread's own. */
STEP(with_large_handler)
{
    struct sigaction action = {.sa_handler = use_much_stack, .sa_flags = SA_ONSTACK};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    proceed(rest);
}

STEP(with_stderr_reused_for)
{
    close(STDERR_FILENO);
    REQUIRE(open(argument, O_RDWR) == STDERR_FILENO);
    proceed(rest);
}

STEP(with_stderr_moved_to)
{
    REQUIRE(dup2(open(argument, O_WRONLY | O_APPEND), STDERR_FILENO) == STDERR_FILENO);
    proceed(rest);
}

STEP(with_stderr_duplicated_from)
{
    int log = open(argument, O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(dup2(log, STDERR_FILENO) == STDERR_FILENO);
    proceed(rest);
}

STEP(with_private_stderr_from)
{
    int log = open(argument, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(dup3(log, STDERR_FILENO, O_CLOEXEC) == STDERR_FILENO);
    proceed(rest);
}

/* The argument is MODE:PATH. */
STEP(with_stderr_reopened)
{
    char mode[8] = "";
    memcpy(mode, argument, strcspn(argument, ":") % sizeof mode);
    REQUIRE(freopen(strchr(argument, ':') + 1, mode, stderr));
    proceed(rest);
}
