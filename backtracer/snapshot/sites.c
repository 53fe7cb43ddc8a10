/* Turns code addresses into the report's sites, and the images that they are in into its images. */
#include "backtracer/snapshot/capture.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/target/image_exports.h"
#include "backtracer/target/image_file.h"

static const char *format_build_id(struct arena *arena, const struct image *image)
{
    if (!image->build_id_size)
        return NULL;
    char *text = arena_alloc(arena, 2 * image->build_id_size + 1);
    for (size_t i = 0; i < image->build_id_size; i++)
        snprintf(text + 2 * i, 3, "%02x", image->build_id[i]);
    return text;
}

static void note_limits(struct report *report, const struct image *image)
{
    if (!image->build_id_size && image->has_too_many_notes)
        notes_add(&report->notes, NOTE_LIMIT, "%s has no build ID among its first %d notes",
                  image->path, IMAGE_NOTES_MAX);
    if (!image->build_id_size && image->has_too_long_build_id)
        notes_add(&report->notes, NOTE_LIMIT, "the build ID of %s is longer than %d bytes",
                  image->path, BUILD_ID_MAX);
    if (image_has_too_many_dynamic_entries(image))
        notes_add(&report->notes, NOTE_LIMIT, "only the first %d dynamic entries of %s were read",
                  IMAGE_DYNAMIC_ENTRIES_MAX, image->path);
}

struct report_image *capture_image(struct capture *capture, struct image *image)
{
    struct report_image *reported = address_table_get(&capture->reported_images, image->start);
    if (reported)
        return reported;
    reported = report_add_image(capture->report, image->path);
    reported->base = image->start;
    reported->is_foreign = capture->process.target->is_foreign;
    reported->root = arena_string(&capture->report->arena, capture->process.target->root);
    reported->build_id = format_build_id(&capture->report->arena, image);
    address_table_put(&capture->reported_images, image->start, reported);
    note_limits(capture->report, image);
    return reported;
}

static void copy_exports(struct capture *capture, const struct image *image,
                         struct report_image *reported)
{
    struct report *report = capture->report;
    enum exports_outcome outcome =
        image_exports_copy(image, capture->process.memory, &report->arena, &capture->memory_left,
                           &reported->loaded_symbols);
    if (outcome != EXPORTS_PAST_LIMIT && outcome != EXPORTS_PAST_MEMORY)
        return;
    report->notes.incomplete = true;
    notes_add(&report->notes, outcome == EXPORTS_PAST_LIMIT ? NOTE_LIMIT : NOTE_MEMORY,
              "%s exports too many symbols to copy from memory", image->path);
}

/* Gives the symbols stage what it needs, since that stage may not touch the process. */
static void provide_symbols(struct capture *capture, struct image *image,
                            struct report_image *reported)
{
    if (capture->options->symbolicate == SYMBOLICATE_OFF || reported->symbols_were_sought)
        return;
    reported->symbols_were_sought = true;
    int fd = image_file(image, capture->process.target);
    if (fd >= 0) {
        reported->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        return;
    }
    copy_exports(capture, image, reported);
    if (strchr(image->path, '/'))
        notes_add(&capture->report->notes, NOTE_FILE_CHANGED,
                  "%s has been deleted or replaced, or cannot be opened; its names can only come "
                  "from memory, or by build ID",
                  image->path);
}

struct site *capture_site(struct capture *capture, uint64_t address, enum site_kind kind)
{
    struct site *site = report_find_site(capture->report, address, kind);
    if (site)
        return site;
    site = report_add_site(capture->report, address, kind);
    site->verdict = disclosure_of_code(capture, address);
    struct image *image = process_image_at(&capture->process, address - (kind == SITE_RETURN));
    if (image && site->verdict.is_shown) {
        site->offset = address - image->bias;
        site->image = capture_image(capture, image);
        provide_symbols(capture, image, site->image);
    }
    return site;
}

void capture_push_address(struct capture *capture, struct stack *stack, uint64_t address)
{
    /* What a signal interrupted has made no call, so its address is not one past it. */
    bool was_interrupted = stack->count && stack->frames[stack->count - 1].site->is_signal_return;
    struct site *site = capture_site(capture, address, was_interrupted ? SITE_PC : SITE_RETURN);
    site->is_signal_return = process_is_executable(&capture->process, address) &&
                             arch.is_signal_return(capture->process.memory, address);
    stack_push(stack, site, TRUST_CFI);
}
