#include "backtracer/symbols/find/debug_crawl.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/arena.h"

struct folder {
    const char *path;
    dev_t device;
    ino_t inode;
    int depth;
    const struct folder *parent;
    struct folder *next; /* in the queue */
};

struct crawl {
    bool (*is_wanted)(const char *path, void *argument);
    void *argument;
    struct folder *last;
    size_t entries;
    bool is_cut_short;
    struct stat system_directory;
    struct arena arena;
};

static bool is_worth_a_look(const char *name)
{
    static const char *const passed_over[] = {".", "..", ".build-id", ".git"};
    for (size_t i = 0; i < COUNT_OF(passed_over); i++) {
        if (strcmp(name, passed_over[i]) == 0)
            return false;
    }
    return true;
}

static void enqueue(struct crawl *crawl, const struct folder *parent, const char *path,
                    const struct stat *status)
{
    if (status->st_dev == crawl->system_directory.st_dev &&
        status->st_ino == crawl->system_directory.st_ino)
        return;
    for (const struct folder *above = parent; above; above = above->parent) {
        if (above->device == status->st_dev && above->inode == status->st_ino)
            return;
    }
    int depth = parent ? parent->depth + 1 : 0;
    if (depth > CRAWL_DEPTH_MAX) {
        crawl->is_cut_short = true;
        return;
    }
    struct folder *folder = arena_alloc(&crawl->arena, sizeof *folder);
    *folder = (struct folder){arena_string(&crawl->arena, path), status->st_dev, status->st_ino,
                              depth, parent};
    crawl->last = crawl->last->next = folder;
}

static bool visit(struct crawl *crawl, const struct folder *parent, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        enqueue(crawl, parent, path, &status);
    return S_ISREG(status.st_mode) && crawl->is_wanted(path, crawl->argument);
}

static bool search_folder(struct crawl *crawl, const struct folder *folder)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(listing));) {
        if (!is_worth_a_look(entry->d_name))
            continue;
        if (++crawl->entries > CRAWL_ENTRIES_MAX) {
            crawl->is_cut_short = true;
            break;
        }
        AUTO_FREE char *path = alloc_format("%s/%s", folder->path, entry->d_name);
        found = visit(crawl, folder, path);
    }
    closedir(listing);
    return found;
}

enum crawl_outcome debug_crawl(const char *directory,
                               bool (*is_wanted)(const char *path, void *argument), void *argument)
{
    struct folder head = {0};
    struct crawl crawl = {is_wanted, argument, .last = &head};
    stat("/usr/lib/debug", &crawl.system_directory);
    bool found = visit(&crawl, NULL, directory);
    for (const struct folder *folder = head.next;
         folder && !found && crawl.entries <= CRAWL_ENTRIES_MAX; folder = folder->next)
        found = search_folder(&crawl, folder);
    arena_deinit(&crawl.arena);
    if (found)
        return CRAWL_FOUND;
    return crawl.is_cut_short ? CRAWL_CUT_SHORT : CRAWL_NOT_FOUND;
}
