/*
 * A preloaded SIGSEGV handler that runs a debugger on its own process, and then dies.
 *
 * The command is in DEBUGGER, a word to a line; the pid is added as the last. No shell is involved.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORDS_MAX = 32
};

static char *command[WORDS_MAX + 2];
static char *no_variables[1];

static void on_fault(int number)
{
    (void)number;
    /* Not posix_spawn: a quick debugger may find us still in clone3, which it cannot unwind. */
    pid_t debugger = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (debugger == 0) {
        execve(command[0], command, no_variables);
        _exit(EXIT_FAILURE);
    }
    waitpid(debugger, NULL, 0);
}

static __attribute__((constructor)) void install(void)
{
    static char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    size_t count = 0;
    for (char *rest = getenv("DEBUGGER"); rest && count < WORDS_MAX;)
        command[count++] = strsep(&rest, "\n");
    command[count] = pid;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_RESETHAND}, NULL);
}
