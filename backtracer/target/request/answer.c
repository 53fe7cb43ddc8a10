#include "backtracer/target/request/answer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "backtracer/target/request/records.h"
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
        .wants_census =
            wire.kind == WIRE_KIND_HEAP && (wire.heap_flags & (HEAP_WITH_CENSUS | HEAP_WITH_GRAPH)),
        .is_last_try = wire.heap_flags & HEAP_LAST_TRY,
        .holds_process = wire.heap_flags & DUMP_HOLDS_PROCESS,
        .offers_layouts = wire.heap_flags & HEAP_OFFERS_LAYOUTS,
    };
    memcpy(mempcpy(request->thread, wire.thread, sizeof wire.thread - 1), wire.thread_rest,
           sizeof wire.thread_rest - 1);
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
    return records_send(hook->output, records[part], text, strlen(text), deadline);
}

bool answer_ask_requester(const struct hook_target *hook, const struct buffer *query,
                          struct buffer *reply, size_t limit)
{
    if (!records_send(hook->output, DUMP_RECORD_QUERY, query->bytes, query->length,
                      hook->deadline) ||
        !records_send(hook->output, DUMP_RECORD_QUERY, "", 0, hook->deadline))
        return false;
    /* What passes the limit is read too, or the requester could not go on to listen. */
    while (!deadline_passed(hook->deadline) &&
           deadline_wait(hook->deadline, hook->output, POLLIN)) {
        char record[DUMP_RECORD_MAX];
        ssize_t size = recv(hook->output, record, sizeof record, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            continue;
        if (size <= 0 || *record != DUMP_RECORD_DATA)
            return size > 0 && *record == DUMP_RECORD_END;
        if (reply->length < limit)
            buffer_append(reply, record + 1, (size_t)size - 1);
    }
    return false;
}
