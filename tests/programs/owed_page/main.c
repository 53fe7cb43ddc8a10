/* Crashes with a pointer to a page whose fault nobody will answer. Exits with 77 if it may not. */
#include <linux/userfaultfd.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int *volatile nowhere;

int main(void)
{
    size_t size = (size_t)getpagesize();
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register wanted = {.range = {(uintptr_t)page, size},
                                     .mode = UFFDIO_REGISTER_MODE_MISSING};
    int fd = (int)syscall(SYS_userfaultfd, 0);
    if (fd < 0 || ioctl(fd, UFFDIO_API, &api) != 0 || ioctl(fd, UFFDIO_REGISTER, &wanted) != 0)
        return 77;
    int after = 2;
    *nowhere = after;
    return 0;
}
