/* The part of a delivery that writes `core-to` and `minidump-to`. */
#include "backtracer/output/destinations/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/base/text/sanitize.h"
#include "backtracer/output/destinations/output.h"
#include "backtracer/output/destinations/retention.h"
#include "backtracer/output/memory_files/layout.h"
#include "backtracer/output/text/style.h"

enum {
    /* Of the memory that is left: an excerpt, and two files whose pages count against a cgroup. */
    EXCERPT_DIVISOR = 4,
    EXCERPT_MAX = 1 << 30, /* a minidump's offsets have 32 bits */
};

static const struct kind {
    const char *name, *extension;
    size_t option; /* its offset */
    enum sink file, directory;
    layout_maker *lay_out;
} kinds[MEMORY_FILE_COUNT] = {
    {"core", "core", offsetof(struct options, core_to), SINK_CORE, SINK_CORE_DIRECTORY,
     core_lay_out},
    {"minidump", "dmp", offsetof(struct options, minidump_to), SINK_MINIDUMP,
     SINK_MINIDUMP_DIRECTORY, minidump_lay_out},
};

static const char *destination_of(const struct delivery *delivery, const struct kind *kind)
{
    return *(const char *const *)((const char *)delivery->options + kind->option);
}

static bool is_wanted(const struct delivery *delivery, const struct kind *kind)
{
    return *destination_of(delivery, kind) && (delivery->sinks & 1U << kind->file);
}

bool delivery_wants_memory_files(const struct delivery *delivery)
{
    return is_wanted(delivery, &kinds[0]) || is_wanted(delivery, &kinds[1]);
}

static int open_file(struct delivery *delivery, const struct kind *kind, struct whole_file *file)
{
    file->fd = delivery->open_sink(delivery->owner, kind->file);
    if (file->fd < 0 && file->fd != -EOPNOTSUPP)
        return -file->fd;
    file->directory = delivery->open_sink(delivery->owner, kind->directory);
    if (file->directory < 0)
        return -file->directory;
    /* A daemon may lack the rights that the process has. */
    return faccessat(file->directory, ".", W_OK | X_OK, AT_EACCESS) && errno == EACCES ? EACCES : 0;
}

void delivery_open_memory_files(void *argument)
{
    struct delivery *delivery = argument;
    for (size_t i = 0; i < MEMORY_FILE_COUNT; i++) {
        if (!is_wanted(delivery, &kinds[i]))
            continue;
        struct whole_file file = {-1, -1};
        int error = open_file(delivery, &kinds[i], &file);
        if (error) {
            whole_file_close(&file);
            notes_add(&delivery->report->notes, NOTE_OUTPUT_FAILED, "cannot write a %s to %s: %s",
                      kinds[i].name, destination_of(delivery, &kinds[i]),
                      error == SINK_NOT_DUMPABLE ? "the process is not dumpable" : strerror(error));
        } else {
            delivery->memory_files[i] = file;
            delivery->open_memory_files |= 1U << i;
        }
    }
}

struct writing {
    struct delivery *delivery;
    struct deadline deadline;
    uint64_t limit;
    struct excerpt excerpt;
    size_t index;        /* of the kind */
    const char *problem; /* of the latest step */
};

/* The report is out, so this is a line after it. A JSON report's place takes nothing else. */
static void say(const struct writing *writing, const char *failure, const char *reason)
{
    struct delivery *delivery = writing->delivery;
    const struct kind *kind = &kinds[writing->index];
    AUTO_FREE char *text = alloc_format("inquest: %s %s in %s: %s", failure, kind->name,
                                        destination_of(delivery, kind), reason);
    AUTO_BUFFER struct buffer sanitized = {0};
    AUTO_BUFFER struct buffer line = {0};
    sanitize_paths(&sanitized, text);
    escape_for_terminal(&line, delivery->options->sanitize ? sanitized.bytes : text);
    buffer_add(&line, "\n");
    if (delivery->options->format == FORMAT_TEXT) {
        text_prefix_lines(&line, &delivery->view, 0);
        buffer_append(&delivery->rendered, line.bytes, line.length);
        delivery_flush(delivery, delivery->deadline);
    } else {
        output_write(STDERR_FILENO, &line, &(size_t){0}, delivery->deadline);
    }
}

static void take_excerpt(void *argument)
{
    struct writing *writing = argument;
    writing->problem = excerpt_take(&writing->excerpt, writing->limit, writing->deadline);
}

static int write_file(struct writing *writing, struct whole_file *file)
{
    const struct excerpt *excerpt = &writing->excerpt;
    const struct kind *kind = &kinds[writing->index];
    AUTO_BUFFER struct buffer head = {0};
    AUTO_FREE uint64_t *offsets = alloc_zeroed(excerpt->piece_count, sizeof *offsets);
    kind->lay_out(excerpt, &head, offsets);
    const struct piece *last = &excerpt->pieces[excerpt->piece_count - 1];
    int error = whole_file_begin(file, offsets[excerpt->piece_count - 1] +
                                           (last->bytes ? last->span.size : 0));
    if (!error)
        error = whole_file_write(file, head.bytes, head.length, 0, writing->deadline);
    for (size_t i = 0; !error && i < excerpt->piece_count; i++) {
        const struct piece *piece = &excerpt->pieces[i];
        if (piece->bytes)
            error = whole_file_write(file, piece->bytes, piece->span.size, offsets[i],
                                     writing->deadline);
    }
    return error ? error
                 : whole_file_commit(file, excerpt->snapshot->process.target, kind->extension);
}

static void write_and_prune(void *argument)
{
    struct writing *writing = argument;
    const struct options *options = writing->delivery->options;
    struct whole_file *file = &writing->delivery->memory_files[writing->index];
    int error = write_file(writing, file);
    if (error) {
        writing->problem = error == ETIMEDOUT ? "the deadline has passed" : strerror(error);
        return;
    }
    if (options->keep != OPTION_UNLIMITED)
        error = retention_prune(file->directory, file->fd, kinds[writing->index].extension,
                                (size_t)options->keep);
    if (error)
        say(writing, "cannot remove an old", strerror(error));
    if (options->format == FORMAT_TEXT && writing->excerpt.lacks_stack)
        say(writing, "there was a limit to the", "it lacks a stack's outer frames");
    if (options->format == FORMAT_TEXT && writing->excerpt.lacks_globals)
        say(writing, "there was a limit to the", "it lacks some of the globals");
}

static void say_problem(void *argument)
{
    const struct writing *writing = argument;
    say(writing, "cannot write a", writing->problem);
}

static void attempt(void (*step)(void *argument), struct writing *writing)
{
    enum guard_outcome outcome = guard_run(step, writing);
    if (outcome != GUARD_FINISHED)
        writing->problem = outcome == GUARD_OUT_OF_MEMORY ? "there is too little memory to spare"
                                                          : "the backtracer crashed";
}

void delivery_write_memory_files(struct delivery *delivery, struct snapshot *snapshot,
                                 struct memory_budget memory, struct deadline deadline)
{
    if (!delivery->open_memory_files)
        return;
    uint64_t limit = MIN(memory_budget_left(memory, 0) / EXCERPT_DIVISOR, EXCERPT_MAX);
    struct writing writing = {delivery, deadline, limit, {snapshot}};
    attempt(take_excerpt, &writing);
    const char *excerpt_problem = writing.problem;
    for (; writing.index < MEMORY_FILE_COUNT; writing.index++) {
        if (!(delivery->open_memory_files & 1U << writing.index))
            continue;
        writing.problem = excerpt_problem;
        if (!writing.problem)
            attempt(write_and_prune, &writing);
        /* First, since what we say may need the room that it took. */
        whole_file_close(&delivery->memory_files[writing.index]);
        if (writing.problem)
            guard_run(say_problem, &writing);
    }
    delivery->open_memory_files = 0;
    excerpt_deinit(&writing.excerpt);
}
