#include "backtracer/target/environment.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/procfs.h"
#include "protocol/options.h"

enum {
    ENVIRONMENT_MAX = 4 << 20,
    STACK_TOP_MAX = 256 << 10,
};

static bool is_among(const char *name, const char *const *names)
{
    while (names && *names && strcmp(name, *names) != 0)
        names++;
    return !names || *names;
}

static void adopt(char *block, size_t size, const char *const *names)
{
    for (size_t at = 0; at < size;) {
        char *value = block + at;
        at += strlen(value) + 1;
        const char *name = strsep(&value, "=");
        if (value && is_among(name, names))
            setenv(name, value, true);
    }
}

/* The environment ends where the program's name begins. What lies below it comes first, and loses.
 */
static void read_top_of_stack(struct target *target, struct buffer *block)
{
    uint64_t end = target->executable_name;
    char page[CACHE_PAGE_SIZE];
    for (uint64_t at = end - end % sizeof page - STACK_TOP_MAX; at < end; at += sizeof page) {
        if (target_read(target, at, page, sizeof page))
            buffer_append(block, page, MIN(sizeof page, end - at));
    }
}

void environment_adopt(struct target *target, const char *const *names)
{
    AUTO_BUFFER struct buffer block = {0};
    if (target->is_core)
        read_top_of_stack(target, &block);
    else
        procfs_read(target, "environ", &block, ENVIRONMENT_MAX);
    adopt(block.bytes, block.length, names);
}

void environment_adopt_saved(struct target *target, const char *const *names)
{
    struct span saved = target->hook.environment;
    if (saved.size >= OPTIONS_TEXT_MAX)
        return;
    AUTO_FREE char *block = alloc_zeroed(saved.size + 1, 1);
    if (target_read(target, saved.address, block, saved.size))
        adopt(block, saved.size, names);
}
