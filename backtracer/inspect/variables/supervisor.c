/* The backtracer's side of a query: it serves the reader memory, takes its results, and kills it.
 */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/inspect/variables/channel.h"
#include "backtracer/symbols/child.h"
#include "backtracer/target/procfs.h"

enum {
    /* One variable may take this much of the time that was left when its reader began. */
    PATIENCE_PERCENT = 30,
    PATIENCE_MAX_MS = 10000,
    RECEIVE_LIMIT = 64 << 10,
    PAYLOAD_MAX = 3 * (QUERY_TEXT_MAX + 1),
    RESULT_COST = 256, /* bytes, besides its text, which is kept and then rendered twice */
};

struct supervisor {
    struct query *query;
    struct reader_progress *progress;
    uint64_t memory_left;
    int socket;
    int memory_file; /* negative where the process may not open it */
    struct buffer received;
    bool is_over;
    enum query_end end;
};

static void conclude(struct supervisor *supervisor, enum query_end end)
{
    supervisor->is_over = true;
    supervisor->end = end;
}

/* To read a device's memory can have effects. */
static bool is_device(const struct mapping *mapping)
{
    return mapping && strncmp(mapping->path, "/dev/", strlen("/dev/")) == 0 &&
           strncmp(mapping->path, "/dev/shm/", strlen("/dev/shm/")) != 0 &&
           strcmp(mapping->path, "/dev/zero") != 0;
}

/*
 * A hook that touches a page of a userfaultfd's waits, where no signal of ours can end it, for a
 * thread that is stopped. /proc refuses such a page, and one from memfd_secret() too.
 */
static bool is_refused(const struct supervisor *supervisor, uint64_t address)
{
    char byte;
    return supervisor->memory_file >= 0 &&
           pread(supervisor->memory_file, &byte, 1, (off_t)address) != 1;
}

static void serve_page(struct supervisor *supervisor, uint64_t address)
{
    struct process *process = supervisor->query->inspection->process;
    struct page_reply reply = {0};
    address -= address % CACHE_PAGE_SIZE;
    reply.is_readable = !is_device(memory_map_find(&process->map, address)) &&
                        !is_refused(supervisor, address) &&
                        page_cache_read(process->memory, address, reply.bytes, CACHE_PAGE_SIZE);
    /* A reader waits for each reply, so there is room. */
    if (send(supervisor->socket, &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof reply)
        conclude(supervisor, QUERY_CRASHED);
}

static void take_variable(struct supervisor *supervisor, const struct message *message,
                          struct reader payload)
{
    struct query *query = supervisor->query;
    uint64_t number = variable_key_number(message->key), cost = RESULT_COST + 4 * payload.left;
    const char *name = reader_string(&payload), *type = reader_string(&payload);
    const char *value = reader_string(&payload);
    if (payload.failed || message->key.frame >= query->frame_count ||
        address_table_get(&query->is_settled, number)) {
        conclude(supervisor, QUERY_CRASHED);
        return;
    }
    if (query->result_count == QUERY_VARIABLES_MAX || cost > supervisor->memory_left) {
        conclude(supervisor, cost > supervisor->memory_left ? QUERY_OUT_OF_MEMORY : QUERY_AT_LIMIT);
        return;
    }
    supervisor->memory_left -= cost;
    struct query_result result = {
        message->key,
        {arena_string(query->arena, name), arena_string(query->arena, type),
         message->has_value ? arena_string(query->arena, value) : NULL, message->is_argument,
         message->is_unreadable},
    };
    query->results =
        alloc_grow(query->results, &query->result_capacity, query->result_count + 1, sizeof result);
    address_table_put(&query->is_settled, number, query);
    query->results[query->result_count++] = result;
}

static void take_messages(struct supervisor *supervisor)
{
    struct buffer *received = &supervisor->received;
    struct reader rest = reader_over(received->bytes, received->length);
    struct message message;
    while (!supervisor->is_over && rest.left >= sizeof message) {
        memcpy(&message, rest.at, sizeof message);
        if (message.size <= PAYLOAD_MAX && rest.left - sizeof message < message.size)
            break;
        reader_take(&rest, sizeof message);
        struct reader payload = reader_take(&rest, message.size);
        if (message.kind == MESSAGE_READ)
            serve_page(supervisor, message.number);
        else if (message.kind == MESSAGE_VARIABLE && message.size <= PAYLOAD_MAX)
            take_variable(supervisor, &message, payload);
        else
            conclude(supervisor, message.kind == MESSAGE_END && message.number <= QUERY_CRASHED
                                     ? (enum query_end)message.number
                                     : QUERY_CRASHED);
    }
    if (rest.left)
        memmove(received->bytes, rest.at, rest.left);
    buffer_truncate(received, rest.left);
}

static void receive(struct supervisor *supervisor)
{
    char bytes[RECEIVE_LIMIT];
    ssize_t count = recv(supervisor->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count > 0) {
        buffer_append(&supervisor->received, bytes, (size_t)count);
        take_messages(supervisor);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        conclude(supervisor, QUERY_CRASHED);
    }
}

static uint64_t current_variable(const struct reader_progress *progress)
{
    return progress->is_at_variable ? variable_key_number(progress->key) : 0;
}

static void supervise(void *argument)
{
    struct supervisor *supervisor = argument;
    struct deadline deadline = supervisor->query->deadline;
    int64_t patience_ms =
        MIN((deadline_share(deadline, PATIENCE_PERCENT).at_ns - monotonic_ns()) / NS_PER_MS + 1,
            PATIENCE_MAX_MS);
    while (!supervisor->is_over) {
        uint64_t variable = current_variable(supervisor->progress);
        struct deadline look = deadline_after(monotonic_ns(), MAX(patience_ms, 1));
        look.at_ns = MIN(look.at_ns, deadline.at_ns);
        while (!supervisor->is_over && !deadline_passed(look) &&
               deadline_wait(look, supervisor->socket, POLLIN))
            receive(supervisor);
        bool is_stuck = variable && variable == current_variable(supervisor->progress);
        if (!supervisor->is_over && (is_stuck || deadline_passed(deadline)))
            conclude(supervisor, QUERY_OUT_OF_TIME);
    }
}

static void run_reader(struct supervisor *supervisor)
{
    supervisor->progress->is_at_variable = supervisor->is_over = false;
    buffer_truncate(&supervisor->received, 0);
    pid_t pid = child_fork_with_socket(&supervisor->socket);
    if (pid == 0)
        reader_run(supervisor->query, supervisor->socket, supervisor->progress);
    if (pid < 0) {
        conclude(supervisor, QUERY_NO_READER);
        return;
    }
    enum guard_outcome outcome = guard_run(supervise, supervisor);
    if (outcome != GUARD_FINISHED)
        conclude(supervisor, QUERY_OUT_OF_MEMORY);
    child_stop(pid);
    close(supervisor->socket);
}

enum query_end query_run(struct query *query)
{
    struct supervisor supervisor = {query, .memory_left = query->memory / 4};
    query->memory -= query->memory == UINT64_MAX ? 0 : supervisor.memory_left;
    supervisor.progress = mmap(NULL, sizeof *supervisor.progress, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (supervisor.progress == MAP_FAILED)
        return QUERY_NO_READER;
    AUTO_CLOSE int memory_file = procfs_open_memory(query->inspection->process->target);
    supervisor.memory_file = memory_file;
    for (;;) {
        run_reader(&supervisor);
        bool is_by_variable =
            supervisor.progress->is_at_variable &&
            (supervisor.end == QUERY_CRASHED || supervisor.end == QUERY_OUT_OF_TIME);
        if (!is_by_variable || query->stuck_count == COUNT_OF(query->stuck) ||
            deadline_passed(query->deadline))
            break;
        query->stuck[query->stuck_count++] = supervisor.progress->key;
    }
    munmap(supervisor.progress, sizeof *supervisor.progress);
    buffer_deinit(&supervisor.received);
    return supervisor.end;
}
