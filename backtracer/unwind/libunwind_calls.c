/*
 * The system calls that libunwind makes for the sake of unwinding its own process, which we never
 * ask of it. Ours would end here too: so the tools set their signal masks with pthread_sigmask.
 */
#include <errno.h>
#include <signal.h>
#include <stddef.h>

int refuse_mincore(void *start, size_t size, unsigned char *resident) __asm__("mincore");
int skip_sigprocmask(int how, const sigset_t *mask, sigset_t *old) __asm__("__wrap_sigprocmask");

/*
 * A probe at start-up, for which systemd's @system-service filter would kill us. This takes the
 * place of libc's, since the linker's --wrap would not reach a shared libunwind.
 */
int refuse_mincore(void *start, size_t size, unsigned char *resident)
{
    (void)start;
    (void)size;
    (void)resident;
    errno = ENOSYS;
    return -1;
}

/*
 * libunwind blocks every signal around its locks, in case a handler unwinds too. That is two calls
 * for each frame, and would turn a fault under the lock from a note into the end of the report.
 */
int skip_sigprocmask(int how, const sigset_t *mask, sigset_t *old)
{
    (void)how;
    (void)mask;
    (void)old;
    return 0;
}
