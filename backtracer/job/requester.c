#include "backtracer/job/requester.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "backtracer/base/macros.h"

bool requester_send(int socket, enum dump_record type, const char *bytes, size_t size,
                    struct deadline deadline)
{
    for (char first = (char)type;;) {
        size_t part = MIN(size, DUMP_RECORD_MAX - 1);
        struct iovec parts[] = {{&first, 1}, {(void *)bytes, part}};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        if (sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
            if (errno != EAGAIN || !deadline_wait(deadline, socket, POLLOUT))
                return false;
        } else if (part == size) {
            return true;
        } else {
            bytes += part;
            size -= part;
        }
    }
}
