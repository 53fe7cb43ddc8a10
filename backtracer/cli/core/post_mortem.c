#include "backtracer/cli/core/post_mortem.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/core/spool.h"
#include "backtracer/symbols/find/directory_walk.h"
#include "backtracer/target/environment.h"
#include "backtracer/target/hook_data.h"
#include "protocol/option_parser.h"

struct wanted_file {
    struct core_images *images;
    struct core_image *image;
};

static bool offer(const char *path, void *argument)
{
    const struct wanted_file *wanted = argument;
    return core_images_offer(wanted->images, wanted->image, path, false);
}

/* The kernel's paths have no "..", which would lead out of --root. */
static bool is_direct(const char *path)
{
    const char *last = strrchr(path, '/');
    return *path == '/' && !strstr(path, "/../") && strcmp(last, "/..") != 0;
}

static void find_file(void *owner, struct core_image *image, const char *build_id)
{
    struct post_mortem *examined = owner;
    struct arena *arena = &examined->arena;
    struct wanted_file wanted = {&examined->core.images, image};
    const char *path = image->first->path;
    if ((image->is_program && examined->executable &&
         core_images_offer(wanted.images, image, examined->executable, true)) ||
        (examined->root && is_direct(path) &&
         offer(arena_format(arena, "%s/%s", examined->root, path), &wanted)) ||
        (*path == '/' && offer(path, &wanted)) || !*build_id)
        return;
    char *rest = arena_string(arena, examined->debug_dir);
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        char *by_id =
            arena_format(arena, "%s/.build-id/%.2s/%s", directory, build_id, build_id + 2);
        if (*directory &&
            (offer(by_id, &wanted) || offer(arena_format(arena, "%s.debug", by_id), &wanted) ||
             directory_walk(directory, offer, &wanted) == WALK_FOUND))
            return;
    }
}

/* systemd-coredump keeps the moment of the crash in an attribute. A pipe has no time at all. */
static int64_t time_of_writing(int fd)
{
    struct stat status;
    char text[24] = "";
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return 0;
    fgetxattr(fd, "user.coredump.timestamp", text, sizeof text - 1);
    uint64_t microseconds = strtoull(text, NULL, 10);
    if (microseconds && microseconds < INT64_MAX / 1000)
        return (int64_t)microseconds * 1000;
    return status.st_mtime > 0 && status.st_mtime < INT64_MAX / NS_PER_SECOND
               ? status.st_mtime * NS_PER_SECOND + status.st_mtim.tv_nsec
               : 0;
}

static bool check_flag(const char *flag, const char *path, mode_t type, struct buffer *problem)
{
    struct stat status;
    if (!path)
        return true;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        buffer_format(problem, "--%s=%s: %s", flag, path, strerror(errno));
    else if ((status.st_mode & S_IFMT) != type)
        buffer_format(problem, "--%s=%s is not a %s", flag, path,
                      type == S_IFDIR ? "directory" : "file");
    return !problem->length;
}

/* Puts the process's own directories, as we see them, after ours. */
static void add_debug_directories(struct post_mortem *examined, const char *theirs)
{
    char *rest = arena_string(&examined->arena, theirs);
    const char *standard = option_find("debug-dir")->default_value;
    for (const char *path; *examined->debug_dir && (path = strsep(&rest, ":"));) {
        if (examined->root ? is_direct(path) : *path == '/' && strcmp(path, standard) != 0)
            examined->debug_dir = arena_format(&examined->arena, "%s:%s%s", examined->debug_dir,
                                               examined->root ? examined->root : "", path);
    }
}

/* Of the hook's options, those that say whose it is, where symbols are and what must be hidden. */
static void adopt_options(void *argument)
{
    struct post_mortem *examined = argument;
    struct options *ours = &examined->pipeline.options;
    struct options theirs;
    options_init(&theirs);
    /* What was wrong with them is for the process's own report to say. */
    CLEANUP(notes_deinit) struct notes ignored = {0};
    if (examined->core.target.hook.code)
        hook_data_read_options(&theirs, &examined->core.target, &examined->arena, &ignored);
    add_debug_directories(examined, theirs.debug_dir);
    ours->debug_dir = examined->debug_dir;
    ours->signals = theirs.signals;
    ours->sanitize |= theirs.sanitize;
    ours->service = ours->service && *ours->service ? ours->service : theirs.service;
    ours->release = ours->release && *ours->release ? ours->release : theirs.release;
    ours->environment =
        ours->environment && *ours->environment ? ours->environment : theirs.environment;
}

bool post_mortem_open(struct post_mortem *examined, const struct options *options,
                      struct buffer *problem)
{
    if (!check_flag("executable", examined->executable, S_IFREG, problem) ||
        !check_flag("root", examined->root, S_IFDIR, problem))
        return false;
    AUTO_CLOSE int given = strcmp(examined->path, "-") == 0
                               ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(examined->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (given < 0)
        buffer_add(problem, strerror(errno));
    if (given < 0 || (examined->fd = core_spool(given, problem)) < 0)
        return false;

    examined->debug_dir = options->debug_dir;
    if (!core_target_init(&examined->core, examined->fd, time_of_writing(given),
                          (struct core_search){find_file, examined}, problem)) {
        core_target_deinit(&examined->core);
        close_fd_at(&examined->fd);
        return false;
    }
    examined->is_open = true;
    examined->core.target.root = examined->root;
    struct pipeline *pipeline = &examined->pipeline;
    pipeline_init(pipeline, &examined->core.target);
    pipeline->options = *options;
    pipeline->deadline = deadline_after(monotonic_ns(), options->deadline_ms);
    notes_attempt(&pipeline->report.notes, "reading the options", adopt_options, examined);
    return true;
}

void post_mortem_deinit(struct post_mortem *examined)
{
    if (examined->is_open) {
        pipeline_deinit(&examined->pipeline);
        core_target_deinit(&examined->core);
        close_fd_at(&examined->fd);
    }
    arena_deinit(&examined->arena);
}

/* Of the program, and of each image that a stack runs through. */
static void note_files(void *argument)
{
    struct post_mortem *examined = argument;
    const struct frame_store *store = &examined->pipeline.snapshot.frames;
    struct notes *notes = &examined->pipeline.report.notes;
    core_target_note_file(&examined->core, examined->core.target.program_headers, notes);
    for (size_t i = 0; i < store->count; i++)
        core_target_note_file(&examined->core, store->frames[i].pc, notes);
}

/* It is the process's user whom a report must not give away. */
static void adopt_user(void *target)
{
    static const char *const names[] = {"HOME", "USER", NULL};
    environment_adopt(target, names);
    environment_adopt_saved(target, names); /* a small core has only the hook's copy */
}

const char *post_mortem_run(struct post_mortem *examined)
{
    struct pipeline *pipeline = &examined->pipeline;
    struct notes *notes = &pipeline->report.notes;
    core_target_note_gaps(&examined->core, notes);
    if (pipeline->options.heap && examined->core.heap_obstacle) {
        notes_add(notes, NOTE_HEAP_UNKNOWN, "the heap was not read: %s",
                  examined->core.heap_obstacle);
        pipeline->options.heap = false;
    }
    const char *failure = pipeline_run(pipeline);
    notes_attempt(notes, "listing the missing files", note_files, examined);
    /* Not before the symbols: HOME is also where debuginfod writes. */
    if (pipeline->options.sanitize)
        notes_attempt(notes, "reading the environment", adopt_user, pipeline->target);
    pipeline->report.elapsed_ms =
        (monotonic_ns() - pipeline->target->event.monotonic_ns) / NS_PER_MS;
    return failure;
}

const char *post_mortem_name(const struct post_mortem *examined)
{
    return strcmp(examined->path, "-") == 0 ? "standard input" : examined->path;
}
