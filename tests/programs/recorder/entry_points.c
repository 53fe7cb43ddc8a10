/* entry_points: calls each function that its allocator has, and prints the families that it found.
 */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "tests/programs/recorder/records.h"

#define WEAK __attribute__((weak))
#define FOUND(name) ((void *(*)(uintptr_t, uintptr_t, uintptr_t))dlsym(RTLD_DEFAULT, name))

/* NOLINTNEXTLINE(readability-redundant-declaration): an old glibc lacks it */
WEAK void *reallocarray(void *block, size_t count, size_t size);
WEAK void *mallocx(size_t size, int flags);
WEAK void *rallocx(void *block, size_t size, int flags);
WEAK size_t xallocx(void *block, size_t size, size_t extra, int flags);
WEAK void dallocx(void *block, int flags);
WEAK void sdallocx(void *block, size_t size, int flags);
WEAK void *tc_malloc(size_t size);
WEAK void *tc_realloc(void *block, size_t size);
WEAK void tc_free_sized(void *block, size_t size);
WEAK void *mi_malloc(size_t size);
WEAK void *mi_malloc_aligned(size_t size, size_t alignment);
WEAK void *mi_recalloc(void *block, size_t count, size_t size);
WEAK char *mi_strdup(const char *text);
WEAK void mi_free(void *block);
WEAK void *mi_heap_new(void);
WEAK void *mi_heap_malloc(void *heap, size_t size);
WEAK void mi_heap_destroy(void *heap);

static volatile size_t too_much = SIZE_MAX / 2;

static void use_libc(void)
{
    void *aligned;
    free((void *)hidden(malloc(1))); /* an allocator may set errno as it starts */
    errno = EDOM;
    ROUND_TRIP(malloc(37), 37, free(p));
    CHECK(errno == EDOM);
    ROUND_TRIP(malloc(5 << 20), 5 << 20, free(p));
    ROUND_TRIP(calloc(3, 50), 150, free(p));
    ROUND_TRIP(realloc((void *)hidden(NULL), 9), 9, free(p));
    ROUND_TRIP(realloc(malloc(10), 300000), 300000, free(p));
    ROUND_TRIP(realloc(malloc(400000), 300001), 300001, free(p));
    if (reallocarray)
        ROUND_TRIP(reallocarray(malloc(10), 70, 10), 700, free(p));
    ROUND_TRIP(memalign(256, 41), 41, free(p));
    ROUND_TRIP(aligned_alloc(64, 192), 192, free(p));
    ROUND_TRIP(posix_memalign(&aligned, 128, 43) ? NULL : aligned, 43, free(p));
    ROUND_TRIP(valloc(45), 45, free(p));
#ifndef __GLIBC__
    ROUND_TRIP(strdup((char *)hidden("four")), 5, free(p));
#endif
    CHECK(!count_of_size(10) && !count_of_size(400000));

    uintptr_t kept = hidden(malloc(47));
    CHECK(!realloc((void *)hidden((void *)kept), too_much) && record_of(kept).size == 47);
    CHECK(!hidden(malloc(too_much)) && errno == ENOMEM);
    size_t usable = malloc_usable_size((void *)kept);
    CHECK(record_of(kept).size == usable);
}

static void use_jemalloc(void)
{
    ROUND_TRIP(mallocx(51, 0), 51, dallocx(p, 0));
    ROUND_TRIP(rallocx(mallocx(52, 0), 5200, 0), 5200, sdallocx(p, 5200, 0));
    ROUND_TRIP(FOUND("mallocx")(53, 0, 0), 53, free(p));
    void *block = mallocx(100000, 0);
    size_t size = xallocx(block, 20000, 0, 0);
    CHECK(record_of(hidden(block)).size == size && !count_of_size(52));
    puts("jemalloc");
}

static void use_tcmalloc(void)
{
    ROUND_TRIP(tc_malloc(61), 61, free(p));
    ROUND_TRIP(tc_realloc(malloc(62), 6200), 6200, tc_free_sized(p, 6200));
    ROUND_TRIP(FOUND("tc_memalign")(64, 63, 0), 63, free(p));
    puts("tcmalloc");
}

static void use_mimalloc(void)
{
    int before = count_of_size(0);
    ROUND_TRIP(mi_malloc(71), 71, free(p));
    ROUND_TRIP(mi_malloc_aligned(72, 4096), 72, mi_free(p));
    ROUND_TRIP(mi_recalloc(mi_malloc(73), 10, 730), 7300, mi_free(p));
    ROUND_TRIP(mi_strdup("four"), 5, mi_free(p));
    void *heap = mi_heap_new();
    for (int i = 0; i < 5000; i++)
        mi_heap_malloc(heap, 74);
    CHECK(count_of_size(74) == 5000);
    mi_heap_destroy(heap);
    CHECK(count_of_size(0) == before);
    puts("mimalloc");
}

int main(void)
{
    CHECK(records.state == WIRE_RECORDER_RECORDING);
    use_libc();
    if (mallocx || FOUND("sdallocx"))
        use_jemalloc();
    if (tc_malloc || FOUND("tc_free"))
        use_tcmalloc();
    if (mi_malloc || FOUND("mi_free"))
        use_mimalloc();
    CHECK(is_whole());
}
