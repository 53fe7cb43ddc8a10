#include "backtracer/target/core_facts.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/procfs.h"

enum {
    SMALL_FILE_MAX = 1 << 20,
    ARGUMENTS_FIELD = 48, /* of `stat`, from 1 */
    STATE_FIELD = 3,
    RANDOM_SIZE = 16,
    STRINGS_MAX = 64 << 20,
    PAGE_IS_PRESENT_OR_SWAPPED = 62, /* the two bits from here */
};

void core_facts_deinit(struct core_facts *facts)
{
    buffer_deinit(&facts->auxiliary_vector);
    free(facts->excluded);
}

static void note_excluded(void *argument, const struct mapping_usage *usage)
{
    struct core_facts *facts = argument;
    if (!usage->is_kept_from_cores)
        return;
    facts->excluded = alloc_grow(facts->excluded, &facts->excluded_capacity,
                                 facts->excluded_count + 1, sizeof usage->span);
    facts->excluded[facts->excluded_count++] = usage->span;
}

static struct span strings_between(uint64_t start, uint64_t end)
{
    return start && end - start < STRINGS_MAX ? (struct span){start, end - start}
                                              : (struct span){0};
}

static struct span strings_by_stat(struct target *target)
{
    AUTO_BUFFER struct buffer text = {0};
    procfs_read(target, "stat", &text, SMALL_FILE_MAX);
    const char *at = strrchr(buffer_text(&text), ')');
    for (int field = STATE_FIELD; at && field <= ARGUMENTS_FIELD; field++)
        at = strchr(at + 1, ' ');
    uint64_t start, end;
    return at && sscanf(at, "%" SCNu64 " %*s %*s %" SCNu64, &start, &end) == 2
               ? strings_between(start, end)
               : (struct span){0};
}

static uint64_t auxiliary_value(const struct buffer *vector, uint64_t type)
{
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= vector->length; at += sizeof entry) {
        memcpy(&entry, vector->bytes + at, sizeof entry);
        if (entry.a_type == type)
            return entry.a_un.a_val;
    }
    return 0;
}

/* A process can make `stat` name another place, and an emulator's names none. */
static struct span strings_by_layout(const struct buffer *vector)
{
    uint64_t random = auxiliary_value(vector, AT_RANDOM);
    return strings_between(random ? random + RANDOM_SIZE : 0, auxiliary_value(vector, AT_EXECFN));
}

int core_facts_read(struct core_facts *facts, struct target *target)
{
    /* As with the map, qemu-user emulates only the process's own. */
    if (target->proc_directory && strcmp(target->proc_directory, "/proc/thread-self") == 0)
        procfs_read(target, "/proc/self/auxv", &facts->auxiliary_vector, SMALL_FILE_MAX);
    int error = facts->auxiliary_vector.length
                    ? 0
                    : procfs_read(target, "auxv", &facts->auxiliary_vector, SMALL_FILE_MAX);
    facts->strings[0] = strings_by_stat(target);
    facts->strings[1] = strings_by_layout(&facts->auxiliary_vector);
    return error ? error : procfs_visit_usage(target, note_excluded, facts);
}

/* Without CAP_SYS_PTRACE, even this harmless question is refused of one that is not dumpable. */
static bool is_open_to_its_user(pid_t tid)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], fewer[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, held) != 0)
        return false;
    memcpy(fewer, held, sizeof fewer);
    fewer[0].effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    syscall(SYS_capset, &header, fewer);
    bool is_refused =
        syscall(SYS_get_robust_list, tid, &(void *){0}, &(size_t){0}) != 0 && errno == EPERM;
    syscall(SYS_capset, &header, held);
    return !is_refused;
}

/* The kernel gives the files of a process that is not dumpable to root, which tells all but root.
 */
bool core_facts_is_dumpable(struct target *target)
{
    AUTO_CLOSE int fd = procfs_open(target, "status");
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || buffer_read(&text, fd, SMALL_FILE_MAX) != 0)
        return false;
    const char *ids = strstr(buffer_text(&text), "\nUid:");
    unsigned real, effective;
    return ids && sscanf(ids, "\nUid: %u %u", &real, &effective) == 2 && real == effective &&
           status.st_uid == effective &&
           (effective || is_open_to_its_user((pid_t)procfs_field(text.bytes, "\nPid:")));
}

bool core_facts_pages_in_use(int page_states, uint64_t start, size_t count, bool *is_used)
{
    AUTO_FREE uint64_t *states = alloc_zeroed(count, sizeof *states);
    off_t offset = (off_t)(start / (uint64_t)getpagesize() * sizeof *states);
    if (pread(page_states, states, count * sizeof *states, offset) !=
        (ssize_t)(count * sizeof *states))
        return false;
    for (size_t i = 0; i < count; i++)
        is_used[i] = states[i] >> PAGE_IS_PRESENT_OR_SWAPPED;
    return true;
}
