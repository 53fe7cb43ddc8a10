#include "backtracer/target/proc/process_tree.h"

#include <bsd/string.h>
#include <dirent.h>
#include <stdlib.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/proc/memory_group.h"
#include "backtracer/target/proc/tasks.h"
#include "protocol/text_scan.h"

enum {
    GENERATIONS_MAX = 256
};

struct known_process {
    pid_t pid;
    bool is_member;
};

static int compare_pids(const void *first, const void *second)
{
    return ((const struct known_process *)first)->pid - ((const struct known_process *)second)->pid;
}

static bool belongs(const struct process_tree *tree, pid_t pid)
{
    for (int generation = 0; pid > 0 && pid != getpid() && generation < GENERATIONS_MAX;
         generation++) {
        const struct known_process key = {pid};
        const struct known_process *known =
            tree->count ? bsearch(&key, tree->known, tree->count, sizeof key, compare_pids) : NULL;
        struct task task;
        if (known || pid == tree->root)
            return !known || known->is_member;
        pid = task_read_first(&task, pid) ? task.parent : 0;
    }
    return false;
}

static bool shows_our_pids(void)
{
    char link[16] = "";
    return readlink("/proc/self", link, sizeof link - 1) > 0 && strtol(link, NULL, 10) == getpid();
}

void process_tree_refresh(struct process_tree *tree)
{
    DIR *listing = shows_our_pids() ? opendir("/proc") : NULL;
    struct known_process *all = NULL;
    size_t count = 0, capacity = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0)
            continue;
        all = alloc_grow(all, &capacity, count + 1, sizeof *all);
        all[count++] = (struct known_process){pid, belongs(tree, pid)};
    }
    if (listing)
        closedir(listing);
    if (count)
        qsort(all, count, sizeof *all, compare_pids);
    free(tree->known);
    tree->known = all;
    tree->count = count;
}

/* Before Linux 5.3, or if the process is not dumpable, only its whole size is to be had. */
static int64_t share_of(pid_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    task_read_file(&(struct task){pid, pid}, "smaps_rollup", &text);
    int64_t kib = strtoll(text_after(buffer_text(&text), "\nPss_Anon:"), NULL, 10) +
                  strtoll(text_after(buffer_text(&text), "\nPss_Shmem:"), NULL, 10);
    return kib ? kib * 1024 : memory_of_process(pid);
}

int64_t process_tree_memory(const struct process_tree *tree, bool counts_pages_once)
{
    size_t members = 0;
    for (size_t i = 0; i < tree->count; i++)
        members += tree->known[i].is_member;
    int64_t bytes = 0;
    for (size_t i = 0; i < tree->count; i++) {
        pid_t pid = tree->known[i].pid;
        if (tree->known[i].is_member)
            bytes += counts_pages_once && members > 1 ? share_of(pid) : memory_of_process(pid);
    }
    return bytes;
}

struct tree_member process_tree_largest(const struct process_tree *tree)
{
    struct tree_member largest = {0};
    for (size_t i = 0; i < tree->count; i++) {
        pid_t pid = tree->known[i].pid;
        int64_t bytes = tree->known[i].is_member ? memory_of_process(pid) : 0;
        AUTO_BUFFER struct buffer name = {0};
        struct task task;
        if (!bytes || bytes < largest.bytes || !task_read_first(&task, pid) ||
            task_read_file(&task, "../../comm", &name) != 0 ||
            strcmp(buffer_text(&name), "inquest\n") == 0)
            continue;
        largest = (struct tree_member){pid, bytes, .is_traced = task.tracer};
        strlcpy(largest.name, buffer_text(&name), MIN(name.length, sizeof largest.name));
    }
    return largest;
}
