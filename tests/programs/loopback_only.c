/* Preloaded into a server that has no option for it, keeps the server off the network. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, __CONST_SOCKADDR_ARG any, socklen_t size)
{
    const struct sockaddr *address = any.__sockaddr__;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address->sa_family == AF_INET) {
        four = *any.__sockaddr_in__;
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = (const struct sockaddr *)&four;
    } else if (address->sa_family == AF_INET6) {
        /* 127.0.0.1, as a socket that speaks both versions writes it. */
        six = *any.__sockaddr_in6__;
        six.sin6_addr = (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
        address = (const struct sockaddr *)&six;
    }
    return (int)syscall(SYS_bind, fd, address, size);
}
