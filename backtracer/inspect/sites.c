/* Turns code addresses into the report's sites, and the images that they are in into its images. */
#include "backtracer/inspect/inspection.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/json/unseeded.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/target/memory/image_exports.h"
#include "backtracer/target/process.h"

enum {
    ADDRESSES_MAX = 1 << 16 /* as in inquest_symbolize() */
};

static const char *format_build_id(struct arena *arena, const struct image *image)
{
    if (!image->build_id_size)
        return NULL;
    char *text = arena_alloc(arena, 2 * image->build_id_size + 1);
    for (size_t i = 0; i < image->build_id_size; i++)
        snprintf(text + 2 * i, 3, "%02x", image->build_id[i]);
    return text;
}

static struct report_package read_package(struct inspection *inspection, const struct image *image)
{
    struct arena *arena = &inspection->report->arena;
    char text[JSON_UNSEEDED_MAX + 1];
    size_t size = image->package_note_size;
    if (!size || size >= sizeof text ||
        !page_cache_read(inspection->process->memory, image->package_note, text, size))
        return (struct report_package){0};
    text[size] = '\0';
    AUTO_JSON struct json *note = json_parse_unseeded(text);
    return (struct report_package){arena_string(arena, json_string_of(note, "name")),
                                   arena_string(arena, json_string_of(note, "version"))};
}

static void note_limits(struct report *report, const struct image *image)
{
    if (!image->build_id_size && image->has_too_many_notes)
        notes_add(&report->notes, NOTE_LIMIT, "%s has no build ID among its first %d notes",
                  image->path, IMAGE_NOTES_MAX);
    if (!image->build_id_size && image->has_too_long_build_id)
        notes_add(&report->notes, NOTE_LIMIT, "the build ID of %s is longer than %d bytes",
                  image->path, BUILD_ID_MAX);
    if (image->package_note_size > JSON_UNSEEDED_MAX)
        notes_add(&report->notes, NOTE_LIMIT, "the package note of %s is longer than %d bytes",
                  image->path, JSON_UNSEEDED_MAX);
    if (image_has_too_many_dynamic_entries(image))
        notes_add(&report->notes, NOTE_LIMIT, "only the first %d dynamic entries of %s were read",
                  IMAGE_DYNAMIC_ENTRIES_MAX, image->path);
}

static struct report_image *image_for(struct inspection *inspection, struct image *image)
{
    struct report_image *reported = address_table_get(&inspection->reported_images, image->start);
    if (reported)
        return reported;
    reported = report_add_image(inspection->report, image->path);
    reported->base = image->start;
    reported->size = (int64_t)MIN(image->end - image->start, INT64_MAX);
    reported->is_foreign = inspection->process->target->is_foreign;
    reported->root = arena_string(&inspection->report->arena, inspection->process->target->root);
    reported->build_id = format_build_id(&inspection->report->arena, image);
    address_table_put(&inspection->reported_images, image->start, reported);
    note_limits(inspection->report, image);
    reported->package = read_package(inspection, image);
    return reported;
}

static void copy_exports(struct inspection *inspection, const struct image *image,
                         struct report_image *reported)
{
    struct report *report = inspection->report;
    enum exports_outcome outcome =
        image_exports_copy(image, inspection->process->memory, &report->arena,
                           &inspection->snapshot->memory_left, &reported->loaded_symbols);
    if (outcome != EXPORTS_PAST_LIMIT && outcome != EXPORTS_PAST_MEMORY)
        return;
    report->notes.incomplete = true;
    notes_add(&report->notes, outcome == EXPORTS_PAST_LIMIT ? NOTE_LIMIT : NOTE_MEMORY,
              "%s exports too many symbols to copy from memory", image->path);
}

/* Gives the symbols stage what it needs, since that stage may not touch the process. */
static void provide_symbols(struct inspection *inspection, struct image *image,
                            struct report_image *reported)
{
    if (inspection->options->symbolicate == SYMBOLICATE_OFF || reported->symbols_were_sought)
        return;
    reported->symbols_were_sought = true;
    int fd = image_file(image, inspection->process->target);
    if (fd >= 0) {
        reported->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        return;
    }
    copy_exports(inspection, image, reported);
    if (strchr(image->path, '/') && !inspection->process->target->is_core)
        notes_add(&inspection->report->notes, NOTE_FILE_CHANGED,
                  "%s has been deleted or replaced, or cannot be opened; its names can only come "
                  "from memory, or by build ID",
                  image->path);
}

static struct site *site_for(struct inspection *inspection, uint64_t address, enum site_kind kind)
{
    struct site *site = report_find_site(inspection->report, address, kind);
    if (site)
        return site;
    site = report_add_site(inspection->report, address, kind);
    site->verdict = disclosure_of_code(inspection, address);
    struct image *image = process_image_at(inspection->process, address - (kind == SITE_RETURN));
    if (image && site->verdict.is_shown) {
        site->offset = address - image->bias;
        site->image = image_for(inspection, image);
        provide_symbols(inspection, image, site->image);
    }
    return site;
}

void sites_push_captured(struct inspection *inspection, struct stack *stack, uint64_t address)
{
    /* What a signal interrupted has made no call, so its address is not one past it. */
    bool was_interrupted = stack->count && stack->frames[stack->count - 1].site->is_signal_return;
    struct site *site = site_for(inspection, address, was_interrupted ? SITE_PC : SITE_RETURN);
    site->is_signal_return = process_is_executable(inspection->process, address) &&
                             arch.is_signal_return(inspection->process->memory, address);
    stack_push(stack, site, TRUST_CFI);
}

static void add_frames(struct inspection *inspection, struct stack *stack,
                       const struct machine_stack *found)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct machine_frame *frame = machine_stack_at(found, i);
        struct site *site = site_for(inspection, frame->pc, frame->kind);
        site->is_signal_return |= frame->is_signal_return;
        stack_push(stack, site, frame->trust)->follows_gap = frame->follows_gap;
        if (!frame->may_be_stale)
            stack->confirmed_count = stack->count;
    }
}

static void add_stacks_of_last_thread(void *argument)
{
    struct inspection *inspection = argument;
    size_t last = inspection->report->thread_count - 1;
    const struct snapshot_thread *selected = &inspection->snapshot->selected[last];
    struct report_thread *thread = inspection->report->threads[last];
    add_frames(inspection, &thread->origin, &selected->origin);
    add_frames(inspection, &thread->stack, &selected->stack);
    size_t fault = selected->crashed ? snapshot_fault_frame(inspection->snapshot) : 0;
    if (fault)
        thread->stack.frames[fault].is_fault = true;
}

void inspect_threads(struct inspection *inspection)
{
    const struct snapshot *snapshot = inspection->snapshot;
    struct report *report = inspection->report;
    for (size_t i = 0; i < snapshot->selected_count; i++) {
        const struct thread *thread = snapshot->selected[i].thread;
        report_add_thread(report, thread->tid, *thread->name ? thread->name : NULL)->crashed =
            snapshot->selected[i].crashed;
        notes_attempt(&report->notes, "listing a stack", add_stacks_of_last_thread, inspection);
    }
}

void inspect_addresses(struct inspection *inspection)
{
    const struct event *event = &inspection->process->target->event;
    struct stack *stack = &report_add_thread(inspection->report, event->tid, "")->stack;
    stack->is_linked = true; /* they need not be a stack */
    for (uint64_t at = 0, address; at < event->subject.size; at += sizeof address) {
        if (stack->count == ADDRESSES_MAX ||
            !page_cache_read_word(inspection->process->memory, event->subject.address + at,
                                  &address)) {
            inspection->failure = "the addresses cannot be read";
            return;
        }
        sites_push_captured(inspection, stack, address);
    }
}

void inspect_images(struct inspection *inspection)
{
    struct process *process = inspection->process;
    struct notes *notes = &inspection->report->notes;
    if (inspection->options->images == IMAGES_ALL) {
        process_find_all_images(process);
        for (size_t i = 0; i < process->image_count; i++)
            image_for(inspection, process->images[i]);
    }
    if (process->image_count == PROCESS_IMAGES_MAX)
        notes_add(notes, NOTE_LIMIT, "only %d images were read", PROCESS_IMAGES_MAX);
    if (process->refused_image)
        notes_add(notes, NOTE_LIMIT,
                  "the image at 0x%" PRIx64 " was not read: it has more than %d segments",
                  process->refused_image, IMAGE_SEGMENTS_MAX);
}
