#include "backtracer/report/symbol_notes.h"

#include <string.h>

#include "backtracer/base/alloc.h"

enum lookup_result {
    NOT_SOUGHT,
    LACKS_LINES,
    GAINED_LINES
};

/* A note that does not say which image it is about may be about any that still lacks lines. */
static bool is_outdated(const struct report *report, const struct note *note,
                        const enum lookup_result *results)
{
    bool has_gained = false;
    for (size_t i = 0; note_has_trait(note, TRAIT_SYMBOLS) && i < report->image_count; i++) {
        if (note->image && strcmp(note->image, report->images[i]->path) != 0)
            continue;
        if (results[i] == LACKS_LINES)
            return false;
        has_gained |= results[i] == GAINED_LINES;
    }
    return has_gained;
}

void symbol_notes_drop_outdated(struct report *report, size_t old_count)
{
    /* A report that was read back lists only the sites that came without a file. */
    AUTO_FREE enum lookup_result *results = alloc_zeroed(report->image_count, sizeof *results);
    for (size_t i = 0; i < report->site_count; i++) {
        const struct site *site = report->sites[i];
        enum lookup_result result =
            site->call_count && site->calls[0].file ? GAINED_LINES : LACKS_LINES;
        if (site->image && !site->is_signal_return)
            results[site->image->index] = MAX(results[site->image->index], result);
    }

    size_t kept = 0;
    bool lost_reason = false, has_reason = false;
    for (size_t i = 0; i < report->notes.count; i++) {
        struct note note = report->notes.all[i];
        if (i < old_count && is_outdated(report, &note, results)) {
            lost_reason |= note_has_trait(&note, TRAIT_INCOMPLETE);
        } else {
            has_reason |= note_has_trait(&note, TRAIT_INCOMPLETE);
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
            notes_add_about(&report->notes, NOTE_NO_SYMBOLS, site->image->path,
                            "some of %s has no names; --debug-dir (now %s) "
                            "needs a file with symbols and build ID %s",
                            site->image->path, debug_dir, site->image->build_id);
        else
            notes_add_about(&report->notes, NOTE_NO_SYMBOLS, site->image->path,
                            "%s has no build ID to find its symbols by", site->image->path);
    }
}
