#include "backtracer/target/request/records.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "backtracer/base/macros.h"
#include "protocol/dump_request.h"

bool records_send(int connection, char type, const char *bytes, size_t size,
                  struct deadline deadline)
{
    for (;;) {
        size_t piece = MIN(size, DUMP_RECORD_MAX - 1);
        struct iovec parts[] = {{&type, 1}, {(void *)bytes, piece}};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        if (sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
            if (errno != EAGAIN || !deadline_wait(deadline, connection, POLLOUT))
                return false;
        } else if (piece == size) {
            return true;
        } else {
            bytes += piece;
            size -= piece;
        }
    }
}
