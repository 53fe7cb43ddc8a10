#include "backtracer/symbols/find/directory_walk.h"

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

struct walk {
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

static void enqueue(struct walk *walk, const struct folder *parent, const char *path,
                    const struct stat *status)
{
    if (status->st_dev == walk->system_directory.st_dev &&
        status->st_ino == walk->system_directory.st_ino)
        return;
    for (const struct folder *above = parent; above; above = above->parent) {
        if (above->device == status->st_dev && above->inode == status->st_ino)
            return;
    }
    int depth = parent ? parent->depth + 1 : 0;
    if (depth > WALK_DEPTH_MAX) {
        walk->is_cut_short = true;
        return;
    }
    struct folder *folder = arena_alloc(&walk->arena, sizeof *folder);
    *folder = (struct folder){arena_string(&walk->arena, path), status->st_dev, status->st_ino,
                              depth, parent};
    walk->last = walk->last->next = folder;
}

static bool visit(struct walk *walk, const struct folder *parent, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        enqueue(walk, parent, path, &status);
    return S_ISREG(status.st_mode) && walk->is_wanted(path, walk->argument);
}

static bool search_folder(struct walk *walk, const struct folder *folder)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(listing));) {
        if (!is_worth_a_look(entry->d_name))
            continue;
        if (++walk->entries > WALK_ENTRIES_MAX) {
            walk->is_cut_short = true;
            break;
        }
        AUTO_FREE char *path = alloc_format("%s/%s", folder->path, entry->d_name);
        found = visit(walk, folder, path);
    }
    closedir(listing);
    return found;
}

enum walk_outcome directory_walk(const char *directory,
                                 bool (*is_wanted)(const char *path, void *argument),
                                 void *argument)
{
    struct folder head = {0};
    struct walk walk = {is_wanted, argument, .last = &head};
    stat("/usr/lib/debug", &walk.system_directory);
    bool found = visit(&walk, NULL, directory);
    for (const struct folder *folder = head.next;
         folder && !found && walk.entries <= WALK_ENTRIES_MAX; folder = folder->next)
        found = search_folder(&walk, folder);
    arena_deinit(&walk.arena);
    if (found)
        return WALK_FOUND;
    return walk.is_cut_short ? WALK_CUT_SHORT : WALK_NOT_FOUND;
}
