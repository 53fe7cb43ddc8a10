#include "backtracer/cli/core/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/command.h"
#include "backtracer/input/decompressor.h"
#include "backtracer/target/core/core_file.h"

static bool is_plain_file(int fd)
{
    struct stat status;
    char magic[SELFMAG];
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0 &&
           pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* /tmp is often memory, and a core is large. */
static const char *spool_directory(void)
{
    const char *given = getenv("TMPDIR");
    return given && *given ? given : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static int create_copy(void)
{
    AUTO_FREE char *path = alloc_format("%s/inquest-core.XXXXXX", spool_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static bool write_all(int fd, const char *bytes, size_t size, uint64_t offset)
{
    for (ssize_t part; size; bytes += part, size -= (size_t)part, offset += (size_t)part) {
        if ((part = pwrite(fd, bytes, size, (off_t)offset)) < 0)
            return false;
    }
    return true;
}

static bool write_sparsely(int fd, const char *bytes, size_t size, uint64_t offset)
{
    size_t unwritten = 0;
    for (size_t at = 0, part; at < size; at += part) {
        part = MIN(size - at, CACHE_PAGE_SIZE - (offset + at) % CACHE_PAGE_SIZE);
        if (bytes[at] || memcmp(bytes + at, bytes + at + 1, part - 1) != 0)
            continue;
        if (!write_all(fd, bytes + unwritten, at - unwritten, offset + unwritten))
            return false;
        unwritten = at + part;
    }
    return write_all(fd, bytes + unwritten, size - unwritten, offset + unwritten);
}

static bool refuse_copy(struct buffer *problem)
{
    buffer_format(problem, "cannot copy it into %s: %s; TMPDIR chooses another directory",
                  spool_directory(), strerror(errno));
    return false;
}

static bool fill_copy(int copy, struct decompressor *source, struct buffer *problem)
{
    char header[sizeof(Elf64_Ehdr)];
    uint64_t total = 0;
    const void *block;
    for (size_t size; (size = decompressor_read(source, &block)); total += size) {
        /* What is no core may be endless, so it is refused at once. */
        if (total < sizeof header) {
            memcpy(header + total, block, MIN(size, sizeof header - total));
            if (total + size >= sizeof header &&
                !core_file_check_header(header, sizeof header, problem))
                return false;
        }
        if (!write_sparsely(copy, block, size, total))
            return refuse_copy(problem);
    }
    const char *error = decompressor_error(source);
    if (error && !total) {
        buffer_add(problem, error);
        return false;
    }
    if (error)
        complain("warning: only the start of the core could be read: %s", error);
    return ftruncate(copy, (off_t)total) == 0 || refuse_copy(problem);
}

int core_spool(int fd, struct buffer *problem)
{
    bool is_plain = is_plain_file(fd);
    AUTO_CLOSE int copy = is_plain ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : create_copy();
    if (copy < 0)
        refuse_copy(problem);
    if (copy < 0 || is_plain)
        return take_fd(&copy);
    signal(SIGXFSZ, SIG_IGN);
    struct decompressor *source = decompressor_create(fd);
    bool is_filled = fill_copy(copy, source, problem);
    decompressor_destroy(source);
    return is_filled ? take_fd(&copy) : -1;
}
