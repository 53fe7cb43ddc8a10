/*
 * `fake_hook FLAW BACKTRACER` talks to the backtracer as a hook of another release might, and exits
 * with its status. FLAW names the one field that is wrong.
 */
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/messages.h"

enum {
    WRONG_VERSION = 77,
    WRONG_SIZE = 48,
    EXIT_GAVE_UP = 99
};

static struct crash_context context;

static struct wire_header make_header(const char *name, uint32_t size, const char *flaw)
{
    extern const Elf64_Ehdr __ehdr_start;
    struct wire_header header = {WIRE_MAGIC, WIRE_VERSION, size, __ehdr_start.e_machine};
    if (strncmp(flaw, name, strlen(name)) != 0)
        return header;
    if (strstr(flaw, "version"))
        header.version = WRONG_VERSION;
    if (strstr(flaw, "size"))
        header.size = WRONG_SIZE;
    if (strstr(flaw, "magic"))
        header.magic = 0;
    if (strstr(flaw, "machine"))
        header.machine = EM_VAX;
    return header;
}

static void reply(int fd, int error, struct wire_span span)
{
    struct wire_reply head = {.error = error};
    struct iovec parts[] = {{&head, sizeof head}, {(void *)span.address, span.size}};
    if (sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) < 0 &&
        !error)
        reply(fd, EFAULT, (struct wire_span){0});
}

static void serve(int fd)
{
    struct wire_request request;
    for (ssize_t size; (size = recv(fd, &request, sizeof request, 0)) > 0;) {
        if (request.operation != WIRE_READ) {
            reply(fd, ENOSYS, (struct wire_span){0});
            continue;
        }
        for (struct wire_span *span = request.spans; (char *)span < (char *)&request + size; span++)
            reply(fd, 0, *span);
    }
}

int main(int argc, char **argv)
{
    int ends[2];
    if (argc != 3 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return EXIT_GAVE_UP;
    context.header = make_header("context", sizeof context, argv[1]);
    struct wire_hello hello = {make_header("hello", sizeof hello, argv[1]), (uintptr_t)&context};

    if (fork() == 0) {
        char address[32];
        snprintf(address, sizeof address, "%lx", hello.context_address);
        close(ends[0]);
        dup2(ends[1], WIRE_SERVER_FD);
        execl(argv[2], argv[2], address, NULL);
        _exit(EXIT_GAVE_UP);
    }
    close(ends[1]);
    send(ends[0], &hello, hello.header.size, MSG_NOSIGNAL);
    serve(ends[0]);
    int status;
    return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_GAVE_UP;
}
