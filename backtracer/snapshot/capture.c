#include "backtracer/snapshot/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/target/hidden_guards.h"

void capture_attempt(struct capture *capture, const char *activity, void (*step)(void *argument),
                     void *argument)
{
    /* An unwinder that was abandoned may hold libunwind's lock, so it is not used again. */
    if (!notes_attempt(&capture->report->notes, activity, step, argument))
        capture->unwinder = NULL;
}

static void open_process(void *argument)
{
    struct capture *capture = argument;
    struct process *process = &capture->process;
    struct report *report = capture->report;
    process_init(process, process->target);
    capture->has_whole_map = process->map.count && !process->map_error;
    if (process->map_error == EFBIG)
        notes_add(&report->notes, NOTE_LIMIT,
                  "the memory map is too long; only its start was read");
    else if (process->map_error)
        notes_add(&report->notes, NOTE_NO_PROC,
                  "cannot read the memory map from /proc (%s); images are "
                  "from the dynamic linker's list",
                  strerror(process->map_error));

    const struct image *program = process_program(process);
    if (program && *program->path)
        report->executable = arena_string(&report->arena, program->path);
    capture->hook = process_image_at(process, process->target->context.hook_code);
    hidden_guards_reveal(process);
}

bool capture_open(struct capture *capture, struct target *target)
{
    capture->process.target = target;
    notes_attempt(&capture->report->notes, "reading the memory map", open_process, capture);
    return capture->process.memory;
}

static void read_records(void *argument)
{
    capture_records(argument);
}

static void find_first_signal(void *argument)
{
    capture_first_signal(argument);
}

static void judge_signal(void *argument)
{
    struct capture *capture = argument;
    if (capture->report->signal.has_address)
        capture->report->signal.verdict = disclosure_of_signal(capture, &capture->signal);
}

/* A sender such as kill(1) is often gone by now. */
static void name_sender(void *argument)
{
    struct capture *capture = argument;
    struct report_signal *signal = &capture->report->signal;
    struct target *target = capture->process.target;
    if (!signal->has_sender || signal->sender_pid <= 0 ||
        (target->context.flags & WIRE_THREADS_UNLISTED))
        return;
    AUTO_FREE char *path = alloc_format("/proc/%d/comm", signal->sender_pid);
    AUTO_CLOSE int fd = target->ops->open(target, path);
    AUTO_BUFFER struct buffer name = {0};
    if (fd >= 0 && buffer_read(&name, fd, PIPE_BUF) == 0 && name.length)
        signal->sender_name = arena_substring(&capture->report->arena, name.bytes, name.length - 1);
}

static void list_unstopped(void *argument)
{
    unstopped_list(argument);
}

static void list_threads(void *argument)
{
    capture_threads(argument);
}

static void read_annotations(void *argument)
{
    capture_stall(argument);
    capture_annotations(argument);
}

static void read_journals(void *argument)
{
    capture_held_journals(argument);
}

static void list_all_images(void *argument)
{
    struct capture *capture = argument;
    process_find_all_images(&capture->process);
    for (size_t i = 0; i < capture->process.image_count; i++)
        capture_image(capture, capture->process.images[i]);
}

static void note_images_left(void *argument)
{
    struct capture *capture = argument;
    if (capture->process.image_count == PROCESS_IMAGES_MAX)
        notes_add(&capture->report->notes, NOTE_LIMIT, "only %d images were read",
                  PROCESS_IMAGES_MAX);
    if (capture->process.refused_image)
        notes_add(&capture->report->notes, NOTE_LIMIT,
                  "the image at 0x%" PRIx64 " was not read: it has more than %d segments",
                  capture->process.refused_image, IMAGE_SEGMENTS_MAX);
}

void capture_run(struct capture *capture, struct target *target)
{
    struct report *report = capture->report;
    capture->process.target = target;
    capture->signal = target->context.signal;
    capture->crashed_tid = target->context.tid;
    notes_attempt(&report->notes, "reading the threads", read_records, capture);
    if (capture_open(capture, target))
        capture_attempt(capture, "looking for an earlier signal", find_first_signal, capture);
    notes_attempt(&report->notes, "examining the address", judge_signal, capture);
    notes_attempt(&report->notes, "naming the sender", name_sender, capture);
    notes_attempt(&report->notes, "finding the threads that did not stop", list_unstopped, capture);
    notes_attempt(&report->notes, "listing the threads", list_threads, capture);
    notes_attempt(&report->notes, "reading the annotations", read_annotations, capture);
    if (!capture->process.memory)
        return;
    capture_stacks(capture);
    notes_attempt(&report->notes, "reading the journals", read_journals, capture);
    if (capture->options->images == IMAGES_ALL)
        notes_attempt(&report->notes, "listing the images", list_all_images, capture);
    notes_attempt(&report->notes, "adding a note", note_images_left, capture);
}

void capture_shrink(struct capture *capture)
{
    unwinder_destroy(capture->unwinder);
    capture->unwinder = NULL;
    struct page_cache *empty = page_cache_create(capture->process.target);
    page_cache_destroy(capture->process.memory);
    capture->process.memory = empty;
}

void capture_deinit(struct capture *capture)
{
    unwinder_destroy(capture->unwinder);
    address_table_deinit(&capture->reported_images);
    free(capture->threads);
    free(capture->unstopped.all);
    free(capture->records.records);
    process_deinit(&capture->process);
}
