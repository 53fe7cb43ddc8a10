#include "backtracer/report/symbol_notes.h"

#include <string.h>

#include "backtracer/base/alloc.h"

static bool has_code(const struct note *note, const char *start)
{
    return strncmp(note_code_names[note->code], start, strlen(start)) == 0;
}

static bool explains_incomplete(const struct note *note)
{
    static const char *const codes[] = {"symbols-",    "deadline",    "limit",
                                        "memory",      "step-failed", "thread-not-stopped",
                                        "heap-partial"};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (has_code(note, codes[i]))
            return true;
    }
    return false;
}

/* A note gives the path of the image, or of a debug file that is named for it or its build ID. */
static bool is_about(const struct note *note, const struct report_image *image)
{
    AUTO_FREE char *itself = alloc_format("/%s ", basename(image->path));
    AUTO_FREE char *debug_file = alloc_format("/%s.debug ", basename(image->path));
    bool has_build_id = image->build_id && strlen(image->build_id) > 2;
    return strstr(note->text, itself) || strstr(note->text, debug_file) ||
           (has_build_id && strstr(note->text, image->build_id + 2));
}

static bool is_outdated(const struct report *report, const struct note *note,
                        const bool *gained_lines)
{
    if (!has_code(note, "symbols-") && !has_code(note, "debug-file-"))
        return false;
    for (size_t i = 0; i < report->image_count; i++) {
        if (gained_lines[i] && is_about(note, report->images[i]))
            return true;
    }
    return false;
}

void symbol_notes_drop_outdated(struct report *report, size_t old_count)
{
    /* A report that was read back lists only the sites that came without a file. */
    AUTO_FREE bool *gained_lines = alloc_zeroed(report->image_count, sizeof *gained_lines);
    for (size_t i = 0; i < report->site_count; i++) {
        const struct site *site = report->sites[i];
        if (site->image && site->call_count && site->calls[0].file)
            gained_lines[site->image->index] = true;
    }

    size_t kept = 0;
    bool lost_reason = false, has_reason = false;
    for (size_t i = 0; i < report->notes.count; i++) {
        struct note note = report->notes.all[i];
        if (i < old_count && is_outdated(report, &note, gained_lines)) {
            lost_reason |= explains_incomplete(&note);
        } else {
            has_reason |= explains_incomplete(&note);
            report->notes.all[kept++] = note;
        }
    }
    report->notes.count = kept;
    if (lost_reason && !has_reason)
        report->notes.incomplete = false;
}

/* What an earlier `show` lacked may be here now. */
static void forget_notes(struct report *report, enum note_code code)
{
    size_t kept = 0;
    for (size_t i = 0; i < report->notes.count; i++) {
        if (report->notes.all[i].code != code)
            report->notes.all[kept++] = report->notes.all[i];
    }
    report->notes.count = kept;
}

void symbol_notes_list_missing(struct report *report, const char *debug_dir)
{
    forget_notes(report, NOTE_NO_SYMBOLS);
    for (size_t i = 0; i < report->site_count; i++) {
        const struct site *site = report->sites[i];
        if (!site->image || (site->call_count && site->calls[0].function) ||
            !strchr(site->image->path, '/') || site->is_signal_return)
            continue;
        if (site->image->build_id)
            notes_add(&report->notes, NOTE_NO_SYMBOLS,
                      "some of %s has no names; --debug-dir (now %s) "
                      "needs a file with symbols and build ID %s",
                      site->image->path, debug_dir, site->image->build_id);
        else
            notes_add(&report->notes, NOTE_NO_SYMBOLS, "%s has no build ID to find its symbols by",
                      site->image->path);
    }
}
