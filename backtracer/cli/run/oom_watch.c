#include "backtracer/cli/run/oom_watch.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "backtracer/base/macros.h"

enum {
    LOOK_PERIOD_MS = 1000,
    RESERVE_SIZE = 4 << 20,
    ROOM_FOR_RESERVE = 4 * RESERVE_SIZE,
    LOCK_ON_FAULT = 1,
};

/* A full cgroup has dropped every page of code that it could, and has no room to read one back. */
static int lock_code(struct dl_phdr_info *image, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (size_t i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD)
            syscall(SYS_mlock2, image->dlpi_addr + segment->p_vaddr, segment->p_memsz,
                    LOCK_ON_FAULT);
    }
    return 0;
}

static void fill_reserve(struct oom_watch *watch)
{
    struct memory_use use = memory_group_read_tightest(&watch->group);
    if (!use.limit || use.limit - use.used < ROOM_FOR_RESERVE)
        return;
    void *reserve = mmap(NULL, RESERVE_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (reserve == MAP_FAILED)
        return;
    madvise(reserve, RESERVE_SIZE, MADV_DONTFORK);
    dl_iterate_phdr(lock_code, NULL);
    mlock(reserve, RESERVE_SIZE); /* in swap it would make no room */
    watch->reserve = reserve;
}

void oom_watch_init(struct oom_watch *watch)
{
    *watch = (struct oom_watch){.next_look = DEADLINE_NEVER};
    memory_group_init(&watch->group);
    watch->explained = watch->last_count = memory_group_oom_kills(&watch->group);
    if (watch->explained < 0)
        return;
    fill_reserve(watch);
    watch->next_look = deadline_after(monotonic_ns(), LOOK_PERIOD_MS);
}

void oom_watch_look(struct oom_watch *watch)
{
    if (!deadline_passed(watch->next_look))
        return;
    /* The victim of a kill that was counted a period ago would have reached us by now. */
    watch->explained = MAX(watch->explained, watch->last_count);
    watch->last_count = memory_group_oom_kills(&watch->group);
    watch->given_back = 0;
    if (!watch->reserve)
        fill_reserve(watch);
    watch->next_look = deadline_after(monotonic_ns(), LOOK_PERIOD_MS);
}

void oom_watch_spend_reserve(struct oom_watch *watch)
{
    if (!watch->reserve)
        return;
    munmap(watch->reserve, RESERVE_SIZE);
    watch->reserve = NULL;
    watch->given_back = RESERVE_SIZE;
}

bool oom_watch_take_kill(struct oom_watch *watch)
{
    bool has_kill =
        watch->explained >= 0 && memory_group_oom_kills(&watch->group) > watch->explained;
    watch->explained += has_kill;
    return has_kill;
}

struct memory_use oom_watch_figures(const struct oom_watch *watch, pid_t victim)
{
    struct memory_use use = memory_group_read_tightest(&watch->group);
    use.used += watch->given_back;
    use.anonymous += watch->given_back;
    if (use.limit)
        use.used = MIN(use.used, use.limit);
    use.process = memory_of_process(victim);
    return use;
}
