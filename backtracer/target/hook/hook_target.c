#include "backtracer/target/hook/hook_target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/hook/wire_records.h"
#include "backtracer/target/procfs.h"
#include "protocol/crash_context.h"
#include "protocol/messages.h"
#include "protocol/version.h"

enum {
    GREETING_PATIENCE_MS = 5000,
    /* Most replies come sooner than a CPU that went idle would wake for them. */
    SPIN_NS = 80000,
};

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), "the hook's is the same")
SAME(MEMORY_BATCH_MAX, WIRE_SPANS_MAX);
SAME(MEMORY_READ_MAX, WIRE_READ_MAX);
SAME(HOOK_WRITE_MAX, WIRE_WRITE_MAX);
SAME(HOOK_OPEN_REPORT_BYTE, WIRE_OPEN_REPORT_BYTE);
SAME(SINK_NOT_DUMPABLE, WIRE_NOT_DUMPABLE);
SAME(HOOK_EXIT_OUT_OF_MEMORY, WIRE_EXIT_OUT_OF_MEMORY);
SAME(HOOK_EXIT_MISMATCH, WIRE_EXIT_MISMATCH);

static bool send_request(struct hook_target *hook, enum wire_operation operation,
                         const void *payload, size_t size)
{
    uint32_t header[2] = {operation};
    struct iovec parts[] = {{header, sizeof header}, {(void *)payload, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (!hook->lost && sendmsg(hook->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        hook->lost = true;
    return !hook->lost;
}

/* Returns the message's full size, or -1. `*fd` gets the descriptor that came with it, or -1. */
static ssize_t receive(struct hook_target *hook, struct iovec *parts, size_t count, int *fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_LEN(sizeof *fd)];
    } control = {0};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t size = -1;
    struct deadline spin = {monotonic_ns() + SPIN_NS};
    while (!hook->lost && size <= 0) {
        /* Without room for them, the kernel discards descriptors that we did not ask for. */
        message.msg_control = fd ? &control : NULL;
        message.msg_controllen = fd ? sizeof control.bytes : 0;
        size = recvmsg(hook->socket, &message, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
        if (size <= 0)
            hook->lost =
                !size || errno != EAGAIN ||
                (deadline_passed(spin) && !deadline_wait(hook->deadline, hook->socket, POLLIN));
    }
    if (fd) {
        *fd = -1;
        if (control.header.cmsg_type == SCM_RIGHTS &&
            control.header.cmsg_len == sizeof control.bytes)
            memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    }
    return hook->lost ? -1 : size;
}

/* Returns the size of the payload, or -errno. */
static ssize_t receive_reply(struct hook_target *hook, void *payload, size_t capacity, int *fd)
{
    struct wire_reply reply;
    struct iovec parts[] = {{&reply, sizeof reply}, {payload, capacity}};
    ssize_t size = receive(hook, parts, COUNT_OF(parts), fd) - (ssize_t)sizeof reply;
    if (size < 0 || (size_t)size > capacity || reply.error < 0)
        return -EPROTO;
    return reply.error ? -reply.error : size;
}

static void read_memory(void *target, struct memory_read *reads, size_t count)
{
    struct hook_target *hook = target;
    struct wire_span spans[WIRE_SPANS_MAX] = {0};
    for (size_t i = 0; i < count; i++)
        spans[i] = (struct wire_span){reads[i].address, reads[i].size};
    send_request(hook, WIRE_READ, spans, count * sizeof *spans);
    for (struct memory_read *read = reads; read < reads + count; read++)
        read->succeeded = receive_reply(hook, read->into, read->size, NULL) == (ssize_t)read->size;
}

static void list_threads(struct target *target, struct threads *threads)
{
    struct hook_target *hook = (struct hook_target *)target;
    send_request(hook, WIRE_THREADS, NULL, 0);
    for (;;) {
        struct wire_thread batch[WIRE_THREADS_MAX];
        ssize_t size = receive_reply(hook, batch, sizeof batch, NULL);
        if (size < (ssize_t)sizeof *batch)
            return;
        size_t count = MIN((size_t)size / sizeof *batch, THREADS_MAX - threads->count);
        /* If an allocation abandons us, the unread replies would pass for those to later requests.
         */
        hook->lost = true;
        for (size_t i = 0; i < count; i++)
            wire_records_take_thread(threads_add(threads), &batch[i]);
        hook->lost = deadline_passed(hook->deadline);
    }
}

static int request_descriptor(struct hook_target *hook, enum wire_operation operation,
                              const void *payload, size_t size)
{
    send_request(hook, operation, payload, size);
    AUTO_CLOSE int fd = -1;
    ssize_t result = receive_reply(hook, NULL, 0, &fd);
    if (result < 0)
        return (int)result;
    return fd >= 0 ? take_fd(&fd) : -EMFILE;
}

static int open_file(struct target *target, const char *path)
{
    if (strlen(path) >= WIRE_PATH_MAX)
        return -ENAMETOOLONG;
    return request_descriptor((struct hook_target *)target, WIRE_OPEN, path, strlen(path) + 1);
}

static int memory_file(struct target *target)
{
    const struct hook_target *hook = (struct hook_target *)target;
    return hook->lost || deadline_passed(hook->deadline) ? -1 : hook->memory;
}

/*
 * Only for a crash: a live process may resume without telling us. The kernel checks the rights of
 * the hook, which opens the file. Under an emulator it may have other addresses than the program.
 */
static void open_memory(struct hook_target *hook, uint64_t address,
                        const struct crash_context *context)
{
    if (hook->target.event.kind != EVENT_CRASH)
        return;
    AUTO_CLOSE int fd = procfs_open_memory(&hook->target);
    struct wire_header header;
    if (fd >= 0 && pread(fd, &header, sizeof header, (off_t)address) == sizeof header &&
        memcmp(&header, &context->header, sizeof header) == 0)
        hook->memory = take_fd(&fd);
}

static bool header_matches(const struct wire_header *header, const char *what, size_t size,
                           struct buffer *problem)
{
    if (header->magic != WIRE_MAGIC)
        buffer_format(problem, "the hook's %s has the wrong magic number", what);
    else if (header->version != WIRE_VERSION)
        buffer_format(problem, "the hook's %s has protocol version %u, and we need version %d",
                      what, header->version, WIRE_VERSION);
    else if (header->size != size)
        buffer_format(problem, "the hook's %s has size %u, and we need size %zu", what,
                      header->size, size);
    else if (header->machine != arch.elf_machine)
        buffer_format(problem, "the hook runs on another CPU than %s", arch.name);
    else
        return true;
    buffer_add(problem, "; use the hook that came with this backtracer (" INQUEST_VERSION ")");
    return false;
}

static struct span span_of(struct wire_span wire)
{
    return (struct span){wire.address, wire.size};
}

static struct event event_of(const struct crash_context *context)
{
    static const enum event_kind kinds[] = {
        [WIRE_KIND_CRASH] = EVENT_CRASH,     [WIRE_KIND_DUMP] = EVENT_DUMP,
        [WIRE_KIND_STALL] = EVENT_STALL,     [WIRE_KIND_SYMBOLS] = EVENT_ADDRESSES,
        [WIRE_KIND_JOURNAL] = EVENT_JOURNAL, [WIRE_KIND_HEAP] = EVENT_HEAP,
    };
    return (struct event){
        .kind = context->kind < COUNT_OF(kinds) ? kinds[context->kind] : EVENT_UNKNOWN,
        .signal = wire_records_signal(&context->signal),
        .tid = context->tid,
        .is_by_call = context->flags & WIRE_BY_CALL,
        .selected_tid = context->selected_tid,
        .subject = span_of(context->subject),
        /* A filter may have kept the hook from the clock. */
        .monotonic_ns = context->realtime_ns ? context->monotonic_ns : monotonic_ns(),
        .realtime_ns = context->realtime_ns,
    };
}

static void take_context(struct hook_target *hook, const struct crash_context *context)
{
    if (context->flags & (WIRE_FOR_REQUESTER | WIRE_TO_CALLER))
        hook->audience = context->flags & WIRE_FOR_REQUESTER ? AUDIENCE_REQUESTER : AUDIENCE_CALLER;
    hook->headline_is_out = context->flags & WIRE_HEADLINE_WRITTEN;
    hook->deadline_ms = MIN(context->deadline_ms, UINT32_MAX);

    struct target *target = &hook->target;
    target->event = event_of(context);
    target->pid = context->pid;
    memcpy(target->name, context->process_name, sizeof target->name - 1);
    memcpy(target->hostname, context->hostname, sizeof target->hostname - 1);
    target->program_headers = context->program_headers.address;
    target->vdso = context->vdso;
    target->executable_name = context->executable_name;
    target->has_missed_threads = context->flags & WIRE_THREADS_MISSED;
    target->has_sleeping_threads = context->flags & WIRE_THREADS_ASLEEP;
    target->has_unlisted_threads = context->flags & WIRE_THREADS_UNLISTED;
    target->hook = (struct hook_data){
        .code = context->hook_code,
        .options = span_of(context->options),
        .start_directory = span_of(context->start_directory),
        .environment = span_of(context->environment),
        .annotations = context->annotations,
        .journal_slabs = context->journal_slabs,
        .options_were_too_long = context->flags & WIRE_OPTIONS_TOO_LONG,
        .daemon_error = context->daemon_error,
        .output_error = context->output_error,
    };
}

static enum hook_greeting read_context(struct hook_target *hook, uint64_t address,
                                       struct buffer *problem)
{
    struct crash_context context;
    /* Another release's may be shorter, and end where memory does. */
    struct wire_header header;
    struct memory_read reads[] = {{address, sizeof header, &header},
                                  {address, sizeof context, &context}};
    read_memory(hook, reads, COUNT_OF(reads));
    if (reads[0].succeeded && !header_matches(&header, "crash context", sizeof context, problem))
        return HOOK_MISMATCHED;
    if (!reads[0].succeeded || !reads[1].succeeded) {
        buffer_add(problem, "cannot read the crash context");
        return HOOK_ABSENT;
    }
    take_context(hook, &context);
    open_memory(hook, address, &context);
    return HOOK_UNDERSTOOD;
}

int hook_target_inherited_socket(void)
{
    int type = 0;
    getsockopt(WIRE_SERVER_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_SEQPACKET ? WIRE_SERVER_FD : -1;
}

enum hook_greeting hook_target_init(struct hook_target *hook, int socket, const uint64_t *address,
                                    struct buffer *problem)
{
    static const struct target_ops ops = {read_memory, procfs_read_map, list_threads, open_file,
                                          .memory_file = memory_file};
    *hook = (struct hook_target){
        /* Not /proc/self, which is empty once the main thread has exited. */
        .target = {.ops = &ops, .proc_directory = "/proc/thread-self"},
        .socket = socket,
        .memory = -1,
        .deadline = deadline_after(monotonic_ns(), GREETING_PATIENCE_MS),
    };
    if (!address)
        send_request(hook, WIRE_READY, NULL, 0);
    hook->lost = false; /* a hook of another release may have said hello and gone */

    struct wire_hello hello = {0};
    ssize_t size = receive(hook, &(struct iovec){&hello, sizeof hello}, 1, &hook->output);
    if (size < 0) {
        buffer_add(problem, "no hello from the hook");
        return HOOK_ABSENT;
    }
    if (size != sizeof hello)
        hello.header.size = (uint32_t)size;
    if (!header_matches(&hello.header, "hello", sizeof hello, problem))
        return HOOK_MISMATCHED;
    enum hook_greeting greeting = read_context(hook, hello.context_address, problem);
    if (greeting != HOOK_UNDERSTOOD || !address || *address == hello.context_address)
        return greeting;
    buffer_format(problem, "the hello puts the crash context at %" PRIx64 ", not at %" PRIx64,
                  hello.context_address, *address);
    return HOOK_MISMATCHED;
}

void hook_target_deinit(struct hook_target *hook)
{
    close_fd_at(&hook->output);
    close_fd_at(&hook->memory);
}

int hook_target_open_sink(struct hook_target *hook, enum sink sink)
{
    static const uint32_t numbers[] = {
        [SINK_JSON] = WIRE_SINK_JSON,
        [SINK_SUMMARY] = WIRE_SINK_SUMMARY,
        [SINK_OUTPUT_DIRECTORY] = WIRE_SINK_OUTPUT_DIRECTORY,
        [SINK_JSON_DIRECTORY] = WIRE_SINK_JSON_DIRECTORY,
        [SINK_CORE_DIRECTORY] = WIRE_SINK_CORE_DIRECTORY,
        [SINK_MINIDUMP_DIRECTORY] = WIRE_SINK_MINIDUMP_DIRECTORY,
        [SINK_CORE] = WIRE_SINK_CORE,
        [SINK_MINIDUMP] = WIRE_SINK_MINIDUMP,
    };
    return request_descriptor(hook, WIRE_OPEN_SINK, &numbers[sink], sizeof *numbers);
}

int hook_target_write(struct hook_target *hook, int stream, const char *bytes, size_t size)
{
    send_request(hook, stream == STDOUT_FILENO ? WIRE_WRITE_STDOUT : WIRE_WRITE_STDERR, bytes,
                 size);
    return (int)-receive_reply(hook, NULL, 0, NULL);
}

int hook_target_pause(struct hook_target *hook)
{
    uint32_t pid = (uint32_t)getpid();
    int terminal = request_descriptor(hook, WIRE_PAUSE, &pid, sizeof pid);
    if (terminal >= 0) {
        hook->deadline = DEADLINE_NEVER;
        alarm(0); /* the hook set it before it executed us */
        /* A debugger that held the socket would hide our death from the hook. */
        fcntl(hook->socket, F_SETFD, FD_CLOEXEC);
    }
    return terminal;
}

void hook_target_mark_reported(struct hook_target *hook)
{
    send_request(hook, WIRE_REPORTED, NULL, 0);
}

void hook_target_finish(struct hook_target *hook)
{
    /* Even a server that we stopped listening to must hear this, or it writes a second report. */
    hook->lost = false;
    send_request(hook, WIRE_DONE, NULL, 0);
    close_fd_at(&hook->memory);
    hook->memory = -1;
}
