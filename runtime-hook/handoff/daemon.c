#include "runtime-hook/handoff/daemon.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "runtime-hook/handoff/server.h"
#include "runtime-hook/report/output.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sys.h"

/*
 * Whoever can replace the socket file must not get our memory by that alone. gVisor does not know
 * the peer, and names whoever asks.
 */
static bool is_trusted(struct ucred peer)
{
    return peer.pid != sys_getpid() && (peer.uid == 0 || peer.uid == SYS(geteuid, 0) ||
                                        peer.uid == settings.options.socket_uid);
}

int daemon_connect(struct report *report)
{
    if (!*settings.options.socket)
        return -1;
    struct {
        struct sockaddr_un address;
        char excess; /* tells a path that fits from one that was cut */
    } room;
    room.address.sun_family = AF_UNIX;
    size_t length = output_resolve_path(room.address.sun_path, sizeof room.address.sun_path + 1,
                                        settings.options.socket);
    int socket = length < sizeof room.address.sun_path ? files_connect(&room.address, length + 1)
                                                       : -ENAMETOOLONG;
    if (socket >= 0 && !is_trusted(sys_peer(socket))) {
        files_close(socket);
        socket = -EPERM;
    }
    report->context.daemon_error = socket < 0 ? -socket : 0;
    return socket;
}

bool daemon_serve(struct report *report, int *socket, int64_t until)
{
    if (*socket < 0)
        return false;
    report->context.daemon_error = ETIMEDOUT;
    if (!sys_poll(*socket, POLLIN, until))
        return false;
    report->context.daemon_error = 0;
    bool reported = server_run(*socket, report);
    report->context.daemon_error = ECONNRESET;
    files_close(*socket);
    *socket = -1;
    return reported;
}
