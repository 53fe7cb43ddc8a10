/*
 * Takes the backtracer's place. It prints what it was started with, then exits; built with HANG, it
 * stays, deaf to every signal that can be blocked.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/messages.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        dprintf(STDERR_FILENO, "stand-in argument %s\n", argv[i]);
    for (char **entry = environ; *entry; entry++)
        dprintf(STDERR_FILENO, "stand-in environment %s\n", *entry);
    for (int fd = 0; fd < 2048; fd++) {
        char link[64], target[256] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) > 0)
            dprintf(STDERR_FILENO, "stand-in fd %d %s\n", fd, target);
    }
    struct wire_hello hello;
    if (recv(WIRE_SERVER_FD, &hello, sizeof hello, 0) == sizeof hello)
        dprintf(STDERR_FILENO, "stand-in context %lx\n", hello.context_address);
#ifdef HANG
    sigset_t everything;
    sigfillset(&everything);
    sigprocmask(SIG_BLOCK, &everything, NULL);
    for (;;)
        pause();
#endif
    return 0;
}
