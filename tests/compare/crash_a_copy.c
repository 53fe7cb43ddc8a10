/*
 * Preloaded by gdb_accesses.py. On SIGUSR2 the process forks, and the copy loses one page and
 * returns to the instruction that was about to use it. The original waits for the copy to die, and
 * then gets SIGUSR1 at that same instruction, for the debugger to stop on.
 */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

char *volatile copy_page_to_unmap;

static void crash_a_copy(int number)
{
    (void)number;
    int saved_errno = errno;
    pid_t copy = _Fork();
    if (copy == 0) {
        munmap(copy_page_to_unmap, 1);
        return;
    }
    waitpid(copy, NULL, 0);
    errno = saved_errno;
    raise(SIGUSR1);
}

__attribute__((constructor)) static void install(void)
{
    struct sigaction action = {.sa_handler = crash_a_copy, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR2, &action, NULL);
}
