#include "runtime-hook/signals/dump.h"

#include <poll.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "protocol/dump_request.h"
#include "runtime-hook/handoff/intermediate.h"
#include "runtime-hook/report/own_lines.h"
#include "runtime-hook/report/report_lock.h"
#include "runtime-hook/signals/live.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/line.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/sys.h"

#define REQUEST_TIMEOUT MILLISECONDS(500)

/* It goes with the report lock. The stack that the signal came on may be small. */
static RARELY_TOUCHED struct wire_dump_request received;

static int connect_to(uint64_t nonce)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = line_print(address.sun_path + 1, sizeof address.sun_path - 1,
                               REQUEST_SOCKET_PREFIX "%x", nonce);
    files_allow_eviction(false);
    return files_connect(&address, 1 + length);
}

/* A sender can put any uid in a siginfo, but not in a socket. Returns NULL, or why not. */
static const char *check_peer(int fd)
{
    uid_t peer = sys_peer(fd).uid;
    if (peer == 0)
        return NULL;
    if (!sandbox_is_dumpable())
        return "it is not dumpable, and so answers only root";
    bool is_own_user = peer == SYS(geteuid, 0) && peer == SYS(getuid, 0);
    return is_own_user ? NULL : "it answers only root and its own user";
}

static const char *read_request(int fd)
{
    const struct wire_header *header = &received.header;
    if (!sys_poll(fd, POLLIN, sys_now() + REQUEST_TIMEOUT))
        return "the request did not come in time";
    long size = SYS(recvfrom, fd, &received, sizeof received, MSG_TRUNC);
    if (size != sizeof received || header->magic != WIRE_MAGIC || header->version != WIRE_VERSION ||
        (received.kind != WIRE_KIND_DUMP && received.kind != WIRE_KIND_HEAP))
        return "its hook is of another release, and does not know this request";
    return NULL;
}

/* Returns whether the peer is one that we answer. */
static bool answer(int fd, const ucontext_t *context)
{
    const char *refusal = check_peer(fd);
    bool is_trusted = !refusal;
    if (is_trusted)
        refusal = read_request(fd);
    if (refusal) {
        own_lines_send_record(fd, DUMP_RECORD_ERROR, refusal);
        return is_trusted;
    }
    struct live_request request = {
        .kind = received.kind,
        .flags = WIRE_FOR_REQUESTER,
        .output = fd,
        .subject = {(uintptr_t)&received, sizeof received},
        .deadline_ms = received.deadline_ms ? (int64_t)received.deadline_ms : OPTION_UNLIMITED,
    };
    if (live_report_from_handler(&request, context) == -EBUSY)
        own_lines_send_record(fd, DUMP_RECORD_BUSY, "");
    return true;
}

bool dump_answer_request(uint64_t nonce, const ucontext_t *context)
{
    if (!nonce)
        return intermediate_reap();
    if (!settings.options.dump || !report_lock_try(LOCKED_FOR_LIVE))
        return false;
    int fd = live_try_calls() ? -1 : connect_to(nonce);
    bool is_trusted = fd >= 0 && answer(fd, context);
    files_close(fd);
    report_lock_release();
    return is_trusted;
}

void dump_to_output(const ucontext_t *context)
{
    if (!report_lock_try(LOCKED_FOR_LIVE))
        return;
    struct live_request request = {
        .kind = WIRE_KIND_DUMP,
        .output = LIVE_TO_OUTPUT,
        .exit_signal = STOP_SIGNAL,
    };
    live_report_from_handler(&request, context);
    report_lock_release();
}
