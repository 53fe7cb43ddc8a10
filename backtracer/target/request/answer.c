#include "backtracer/target/request/answer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "protocol/dump_request.h"

bool answer_read_request(struct hook_target *hook, struct dump_request *request)
{
    struct wire_dump_request wire;
    if (!target_read(&hook->target, hook->target.event.subject.address, &wire, sizeof wire))
        return false;
    *request = (struct dump_request){
        .is_about_heap = wire.kind == WIRE_KIND_HEAP,
        .holders_of = wire.holders_of,
        .wants_graph = wire.kind == WIRE_KIND_HEAP && (wire.heap_flags & HEAP_WITH_GRAPH),
        .is_last_try = wire.heap_flags & HEAP_LAST_TRY,
        .holds_process = wire.heap_flags & DUMP_HOLDS_PROCESS,
    };
    memcpy(request->thread, wire.thread, sizeof wire.thread - 1);
    memcpy(request->options, wire.options, sizeof wire.options - 1);
    return true;
}

bool answer_send(const struct hook_target *hook, enum answer_part part, const char *text)
{
    static const char records[] = {
        [ANSWER_DATA] = DUMP_RECORD_DATA,   [ANSWER_END] = DUMP_RECORD_END,
        [ANSWER_ERROR] = DUMP_RECORD_ERROR, [ANSWER_PROGRESS] = DUMP_RECORD_PROGRESS,
        [ANSWER_AGAIN] = DUMP_RECORD_AGAIN,
    };
    struct deadline deadline = part == ANSWER_PROGRESS ? (struct deadline){0} : hook->deadline;
    char first = records[part];
    for (size_t size = strlen(text);;) {
        size_t piece = MIN(size, DUMP_RECORD_MAX - 1);
        struct iovec parts[] = {{&first, 1}, {(void *)text, piece}};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        if (sendmsg(hook->output, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
            if (errno != EAGAIN || !deadline_wait(deadline, hook->output, POLLOUT))
                return false;
        } else if (piece == size) {
            return true;
        } else {
            text += piece;
            size -= piece;
        }
    }
}
