#include "backtracer/cli/run/obstacle.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/arena.h"
#include "backtracer/cli/command.h"

enum {
    HEAD_SIZE = 256, /* as much of a #! line as the kernel reads */
    INTERPRETERS_MAX = 5,
    DYNAMIC_ENTRIES_MAX = 1024
};

static bool is_executable_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0;
}

static const char *search_path(struct arena *arena, const char *name)
{
    if (strchr(name, '/'))
        return name;
    const char *inherited = getenv("PATH");
    char *rest = arena_string(arena, inherited ? inherited : "/bin:/usr/bin");
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        const char *path = arena_format(arena, "%s/%s", *directory ? directory : ".", name);
        if (is_executable_file(path))
            return path;
    }
    return NULL;
}

/* `line` is what follows "#!". */
static const char *interpreter_of(struct arena *arena, char *line)
{
    line[strcspn(line, "\n")] = '\0';
    char *rest;
    const char *interpreter = strtok_r(line, " \t", &rest);
    const char *argument = interpreter ? strtok_r(NULL, " \t", &rest) : NULL;
    if (argument && strcmp(basename(interpreter), "env") == 0)
        return search_path(arena, argument);
    return interpreter;
}

static bool has_pie_flag(int fd, const Elf64_Phdr *dynamic)
{
    Elf64_Dyn entry;
    for (size_t i = 0; i < MIN(dynamic->p_filesz / sizeof entry, DYNAMIC_ENTRIES_MAX); i++) {
        if (pread(fd, &entry, sizeof entry, dynamic->p_offset + i * sizeof entry) != sizeof entry)
            break;
        if (entry.d_tag == DT_FLAGS_1)
            return entry.d_un.d_val & DF_1_PIE;
    }
    return false;
}

/* What a program's headers say. All false for what cannot be read or is no ELF file. */
struct linking {
    bool is_32_bit, is_static, is_musl;
};

static struct linking linking_of(const char *path)
{
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    Elf64_Ehdr header;
    if (read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return (struct linking){0};
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return (struct linking){.is_32_bit = true};

    bool is_loadable = false;
    Elf64_Phdr segment, dynamic = {0};
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (pread(fd, &segment, sizeof segment, header.e_phoff + i * sizeof segment) !=
            sizeof segment)
            break;
        if (segment.p_type == PT_INTERP) {
            char linker[HEAD_SIZE + 1] = "";
            ssize_t length = pread(fd, linker, MIN(segment.p_filesz, HEAD_SIZE), segment.p_offset);
            return (struct linking){.is_musl = length > 0 && strstr(basename(linker), "ld-musl")};
        }
        if (segment.p_type == PT_DYNAMIC)
            dynamic = segment;
        is_loadable |= segment.p_type == PT_LOAD;
    }
    /* The dynamic linker has no interpreter either, but is not marked as a PIE. */
    bool is_program = header.e_type == ET_EXEC || has_pie_flag(fd, &dynamic);
    return (struct linking){.is_static = is_loadable && is_program};
}

static bool gains_capabilities(const char *path, bool may_gain)
{
    struct vfs_ns_cap_data granted = {0};
    if (getuid() == 0 || getxattr(path, "security.capability", &granted, sizeof granted) < 0)
        return false;
    /* The effective flag makes the exec a secure one even where nothing is granted. */
    return (granted.magic_etc & VFS_CAP_FLAGS_EFFECTIVE) ||
           (may_gain && (granted.data[0].permitted || granted.data[1].permitted));
}

static const char *privilege_obstacle(const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || statvfs(path, &mount) != 0 || (mount.f_flag & ST_NOSUID))
        return NULL;
    bool may_gain = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
    if (may_gain && (file.st_mode & S_ISUID) && file.st_uid != getuid())
        return "is set-uid";
    if (may_gain && (file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid())
        return "is set-gid";
    return gains_capabilities(path, may_gain) ? "has file capabilities" : NULL;
}

/* The file that the kernel loads in the end, or NULL. */
static const char *follow_scripts(struct arena *arena, const char *path)
{
    for (int depth = 0; depth <= INTERPRETERS_MAX && path && is_executable_file(path); depth++) {
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        char *head = arena_alloc(arena, HEAD_SIZE + 1);
        if (read(fd, head, HEAD_SIZE) <= 2 || strncmp(head, "#!", 2) != 0)
            return path;
        path = interpreter_of(arena, head + 2);
    }
    return NULL;
}

static const char *preload_obstacle(const char *path, struct linking linking)
{
    if (linking.is_32_bit)
        return "is not a 64-bit program";
    return linking.is_static ? "is statically linked" : privilege_obstacle(path);
}

void obstacle_warn(const char *name, bool suggests_supervise)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    const char *named = search_path(&arena, name);
    const char *path = follow_scripts(&arena, named);
    if (!path)
        return;
    struct linking linking = linking_of(path);
    const char *obstacle = preload_obstacle(path, linking);
    if (obstacle)
        complain("warning: a crash of %s will get no report: %s%s %s, so the hook cannot be "
                 "preloaded%s",
                 name, path != named ? "its interpreter " : "", path, obstacle,
                 linking.is_static && suggests_supervise ? "; use --supervise" : "");
}

void obstacle_warn_of_recording(const char *name)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    const char *path = follow_scripts(&arena, search_path(&arena, name));
    const char *obstacle = path ? preload_obstacle(path, linking_of(path)) : NULL;
    if (obstacle)
        complain("warning: the allocations of %s will not be tracked: %s %s", name, path, obstacle);
}

char *obstacle_to_tracing(const char *name)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    const char *path = follow_scripts(&arena, search_path(&arena, name));
    if (path && linking_of(path).is_32_bit)
        return alloc_format("%s is not a 64-bit program", path);
    const char *privilege = path && geteuid() != 0 ? privilege_obstacle(path) : NULL;
    return privilege ? alloc_format("%s %s, which tracing would undo", path, privilege) : NULL;
}

bool obstacle_is_musl(const char *name)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    return linking_of(follow_scripts(&arena, search_path(&arena, name))).is_musl;
}
