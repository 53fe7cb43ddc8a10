#include "backtracer/symbols/cache/checked_map.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/bytes/deflate.h"

enum {
    BLOCK_SIZE = 64 << 10, /* a multiple of every page size */
    CHECKSUM_SIZE = sizeof(uint32_t)
};

/* Process-wide, like the signal handler that reads it. */
static struct checked_map {
    uint8_t *contents;
    uint64_t size;
    uint32_t *checksums;
    volatile bool is_damaged;
    struct sigaction previous;
} map;

static uint32_t checksum_at(const uint8_t *contents, uint64_t size, uint64_t offset)
{
    return deflate_crc32(contents + offset, MIN(BLOCK_SIZE, size - offset));
}

uint64_t checked_map_sealed_size(uint64_t size)
{
    return size + howmany(size, BLOCK_SIZE) * CHECKSUM_SIZE;
}

int checked_map_seal(int fd, uint64_t size)
{
    uint8_t block[BLOCK_SIZE];
    for (uint64_t offset = 0; offset < size; offset += BLOCK_SIZE) {
        ssize_t length = (ssize_t)MIN(BLOCK_SIZE, size - offset);
        errno = ENOSPC; /* for a short write, which sets none */
        if (pread(fd, block, length, (off_t)offset) != length)
            return errno;
        uint32_t checksum = checksum_at(block, length, 0);
        off_t place = (off_t)(size + offset / BLOCK_SIZE * CHECKSUM_SIZE);
        if (pwrite(fd, &checksum, CHECKSUM_SIZE, place) != CHECKSUM_SIZE)
            return errno;
    }
    return 0;
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    uint64_t offset = (uintptr_t)fault->si_addr - (uintptr_t)map.contents;
    if (offset >= map.size) {
        /* Not ours. On return it faults again, and goes where it would have gone. */
        sigaction(number, &map.previous, NULL);
        return;
    }
    offset -= offset % BLOCK_SIZE;

    /* Set first, since reading a file that has been cut meanwhile raises SIGBUS. */
    map.is_damaged = true;
    if (mprotect(map.contents + offset, MIN(BLOCK_SIZE, map.size - offset), PROT_READ) != 0 ||
        checksum_at(map.contents, map.size, offset) != map.checksums[offset / BLOCK_SIZE])
        guard_abandon(GUARD_CRASHED);
    map.is_damaged = false;
}

uint8_t *checked_map_open(int fd, uint64_t size)
{
    size_t table_size = checked_map_sealed_size(size) - size;
    uint32_t *checksums = alloc_zeroed(table_size, 1);
    uint8_t *contents = MAP_FAILED;
    if (pread(fd, checksums, table_size, (off_t)size) >= 0)
        contents = mmap(NULL, size, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (contents == MAP_FAILED) {
        free(checksums);
        return NULL;
    }
    map = (struct checked_map){contents, size, checksums};
    /* A guard does not restore the signal mask. */
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigaction(SIGSEGV, &action, &map.previous);
    /* The mask is inherited from the crashed program, and a blocked fault kills. */
    sigaddset(&action.sa_mask, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
    return contents;
}

bool checked_map_close(void)
{
    bool is_sound = !map.is_damaged;
    if (map.contents) {
        sigaction(SIGSEGV, &map.previous, NULL);
        munmap(map.contents, map.size);
        free(map.checksums);
    }
    map = (struct checked_map){0};
    return is_sound;
}
