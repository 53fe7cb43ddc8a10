#include "runtime-hook/crash/daemon.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "runtime-hook/crash/files.h"
#include "runtime-hook/crash/output.h"
#include "runtime-hook/crash/server.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/settings.h"

/* Whoever can replace the socket file must not get our memory by that alone. */
static long check_peer(int socket)
{
    uid_t peer = sys_peer_uid(socket);
    bool is_trusted = peer == 0 || peer == SYS(geteuid, 0) || peer == settings.options.socket_uid;
    return is_trusted ? 0 : -EPERM;
}

static long connect_to(int socket)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char storage[sizeof address.sun_path + 1];
    struct line path = LINE_IN(storage);
    output_resolve_path(&path, settings.options.socket);
    if (path.length >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    __builtin_memcpy(address.sun_path, path.bytes, path.length);
    long result = SYS(connect, socket, &address, sizeof address);
    return result < 0 ? result : check_peer(socket);
}

int daemon_connect(struct incident *incident)
{
    if (!*settings.options.socket)
        return -1;
    int socket = files_socket();
    long result = socket < 0 ? socket : connect_to(socket);
    incident->context.daemon_error = (int32_t)-result;
    if (result == 0)
        return socket;
    if (socket >= 0)
        SYS(close, socket);
    return -1;
}

bool daemon_serve(struct incident *incident, int *socket, int64_t until)
{
    if (*socket < 0)
        return false;
    incident->context.daemon_error = ETIMEDOUT;
    if (!sys_poll(*socket, POLLIN, until))
        return false;
    incident->context.daemon_error = 0;
    bool reported = server_run(*socket, incident) == SERVER_REPORTED;
    incident->context.daemon_error = ECONNRESET;
    SYS(close, *socket);
    *socket = -1;
    return reported;
}
