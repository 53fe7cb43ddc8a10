#include "runtime-hook/handoff/server.h"

#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/messages.h"
#include "protocol/text_scan.h"
#include "runtime-hook/report/alarm.h"
#include "runtime-hook/report/sinks.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sys.h"

#define EXIT_TIMEOUT MILLISECONDS(500)

struct server {
    int socket;
    struct report *report;
    bool paused;
    bool reported;
};

/* Returns 0 or -errno. `fd` is passed along unless it is negative. */
static long send_message(const struct server *server, struct iovec *parts, size_t count, int fd)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control;
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        __builtin_memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof fd);
    }
    for (;;) {
        long sent = SYS(sendmsg, server->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent != -EAGAIN)
            return sent < 0 ? sent : 0;
        if (!sys_poll(server->socket, POLLOUT, server->report->give_up_at))
            return -ETIMEDOUT;
    }
}

static long send_reply(const struct server *server, long error, struct wire_span payload, int fd)
{
    struct wire_reply reply = {.error = (int32_t)error};
    struct iovec parts[] = {{&reply, sizeof reply}, {(void *)payload.address, payload.size}};
    return send_message(server, parts, 2, fd);
}

static void send_status(const struct server *server, long error)
{
    send_reply(server, error, (struct wire_span){0}, -1);
}

/* The kernel does the reading, so a bad address is an EFAULT and never a second signal. */
static void serve_read(const struct server *server, const struct wire_span *spans, size_t count)
{
    for (size_t i = 0; i < count && i < WIRE_SPANS_MAX; i++) {
        long result =
            spans[i].size > WIRE_READ_MAX ? -EMSGSIZE : send_reply(server, 0, spans[i], -1);
        if (result < 0)
            send_status(server, -result);
    }
}

/* `fd` may be -errno. */
static void send_descriptor(const struct server *server, int fd)
{
    long result = fd < 0 ? fd : send_reply(server, 0, (struct wire_span){0}, fd);
    if (result < 0)
        send_status(server, -result);
}

/* The kernel checks who reads a thread's "syscall", and not who opened it. So we pass on its text.
 */
static int open_copy(const char *path)
{
    char text[256];
    long length = files_read(path, text, sizeof text);
    int ends[2];
    long result = length < 0 ? length : files_socket_pair(ends);
    if (result < 0)
        return (int)result;
    SYS(write, ends[1], text, length);
    files_close(ends[1]);
    return ends[0];
}

static void serve_open(const struct server *server, const char *path, size_t size)
{
    int fd = -EINVAL;
    if (size && !path[size - 1]) {
        bool is_call = size >= sizeof "/syscall" &&
                       *text_after(path + size - sizeof "/syscall", "/syscal") == 'l';
        fd = is_call ? open_copy(path) : files_open(path, O_RDONLY);
    }
    send_descriptor(server, fd);
    files_close(fd);
}

static void serve_sink(const struct server *server, uint32_t sink)
{
    int fd = sinks_open(server->report, sink);
    if (fd >= 0)
        server->report->sinks_handed_over |= 1U << sink;
    send_descriptor(server, fd);
    sinks_close(fd);
}

static void move_deadline(struct report *report, int64_t when)
{
    report->give_up_at = when;
    alarm_interrupt_from(when, report->context.signal.number);
}

static void serve_pause(struct server *server, uint32_t debugger_ancestor)
{
    bool may_pause =
        settings.options.interactive && server->report->context.kind == WIRE_KIND_CRASH;
    int terminal = may_pause ? files_open("/dev/tty", O_RDWR) : -EPERM;
    if (terminal >= 0) {
        server->paused = server->reported = true;
        move_deadline(server->report, NEVER);
        /* Yama lets a process be traced only by its ancestors, unless it names another. */
        SYS(prctl, PR_SET_PTRACER, debugger_ancestor);
    }
    send_descriptor(server, terminal);
    sinks_close(terminal);
}

static void serve_threads(const struct server *server)
{
    struct wire_reply reply = {0};
    struct iovec parts[1 + WIRE_THREADS_MAX];
    parts[0] = (struct iovec){&reply, sizeof reply};
    for (const struct stopped_thread *at = stopped_threads_latest(); at;) {
        size_t count = 1;
        for (; at && count <= WIRE_THREADS_MAX; at = at->earlier)
            parts[count++] = (struct iovec){(void *)&at->record, sizeof at->record};
        send_message(server, parts, count, -1);
    }
    send_status(server, 0);
}

void server_greet(int socket, struct report *report)
{
    struct wire_hello hello = {
        .header = {WIRE_MAGIC, WIRE_VERSION, sizeof hello, arch_elf_machine},
        .context_address = (uintptr_t)&report->context,
    };
    struct iovec part = {&hello, sizeof hello};
    send_message(&(struct server){socket, report}, &part, 1, report->output);
}

/* A requester that hangs up, perhaps by being killed, frees the process at once. */
static bool await_request(const struct server *server)
{
    const struct report *report = server->report;
    struct pollfd watches[] = {{server->socket, POLLIN}, {report->output, 0}};
    unsigned count = report->context.flags & WIRE_FOR_REQUESTER ? 2 : 1;
    return sys_now() < report->give_up_at && sys_poll_all(watches, count, report->give_up_at) &&
           !watches[1].revents;
}

static void serve(struct server *server)
{
    int socket = server->socket;
    while (await_request(server)) {
        static RARELY_TOUCHED struct wire_request request; /* it goes with the report lock */
        request.number = 0;
        long size = SYS(recvfrom, socket, &request, sizeof request, MSG_DONTWAIT);
        /* A reset only says that replies went unread. WIRE_DONE may be queued behind it. */
        if (size == -EAGAIN || size == -ECONNRESET)
            continue;
        if (size < (long)offsetof(struct wire_request, path))
            return;

        size_t payload_size = (size_t)size - offsetof(struct wire_request, path);
        switch (request.operation) {
        case WIRE_READ:
            serve_read(server, request.spans, payload_size / sizeof *request.spans);
            break;
        case WIRE_OPEN:
            serve_open(server, request.path, payload_size);
            break;
        case WIRE_THREADS:
            serve_threads(server);
            break;
        case WIRE_OPEN_SINK:
            serve_sink(server, request.number);
            break;
        case WIRE_PAUSE:
            serve_pause(server, request.number);
            break;
        case WIRE_WRITE_STDOUT:
        case WIRE_WRITE_STDERR:
            size = SYS(write, STDOUT_FILENO + request.operation - WIRE_WRITE_STDOUT, request.text,
                       payload_size);
            send_status(server, size < 0 ? -size : size < (long)payload_size ? EIO : 0);
            break;
        case WIRE_READY:
            server_greet(socket, server->report);
            break;
        case WIRE_REPORTED:
            server->reported = true;
            break;
        case WIRE_DONE:
            server->reported = true;
            return;
        default:
            send_status(server, ENOSYS);
        }
    }
}

bool server_run(int socket, struct report *report)
{
    struct server server = {socket, report};
    serve(&server);
    if (server.paused)
        move_deadline(report, sys_now() + EXIT_TIMEOUT);
    return server.reported;
}
