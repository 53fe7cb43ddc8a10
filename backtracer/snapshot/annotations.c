/* The program's annotations, and the watchdog's account of a stall. */
#include "backtracer/snapshot/capture.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "protocol/api_records.h"

enum {
    REREADS_MAX = 16
};

void capture_stall(struct capture *capture)
{
    struct target *target = capture->process.target;
    struct report *report = capture->report;
    struct wire_stall stall;
    if (report->kind != REPORT_STALL ||
        !target_read(target, target->context.subject.address, &stall, sizeof stall))
        return;
    report->stall.name = arena_substring(&report->arena, stall.name, sizeof stall.name - 1);
    report->stall.ms = MAX(stall.ms, 0);
}

static const char *value_of(const struct wire_annotation *slot)
{
    return slot->values[slot->revision % 2];
}

static bool agree(const struct wire_annotation *one, const struct wire_annotation *other)
{
    return one->is_set == other->is_set && memcmp(one->key, other->key, sizeof one->key) == 0 &&
           memcmp(value_of(one), value_of(other), WIRE_VALUE_SIZE) == 0;
}

/* False if a thread that is still running has changed it between every two reads. */
static bool settle(struct target *target, uint64_t address, struct wire_annotation *slot,
                   struct wire_annotation *again)
{
    for (int reread = 0; !agree(slot, again); reread++) {
        struct target_read reads[] = {{address, sizeof *slot, slot},
                                      {address, sizeof *slot, again}};
        if (reread == REREADS_MAX)
            return false;
        target->ops->read(target, reads, COUNT_OF(reads));
    }
    return true;
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const struct report_annotation *)left)->key,
                  ((const struct report_annotation *)right)->key);
}

void capture_annotations(struct capture *capture)
{
    struct target *target = capture->process.target;
    struct report *report = capture->report;
    uint64_t address = target->context.annotations;
    if (!address)
        return;
    AUTO_FREE struct wire_annotation *table = alloc_zeroed(WIRE_ANNOTATIONS, 2 * sizeof *table);
    struct wire_annotation *again = table + WIRE_ANNOTATIONS;
    if (!target_read(target, address, table, WIRE_ANNOTATIONS * sizeof *table) ||
        !target_read(target, address, again, WIRE_ANNOTATIONS * sizeof *table)) {
        notes_add(&report->notes, NOTE_RECORDS_UNREADABLE, "the annotations cannot be read");
        return;
    }
    struct arena *arena = &report->arena;
    report->annotations = arena_alloc(arena, WIRE_ANNOTATIONS * sizeof *report->annotations);
    for (size_t i = 0; i < WIRE_ANNOTATIONS; i++) {
        if (!settle(target, address + i * sizeof *table, &table[i], &again[i])) {
            notes_add(&report->notes, NOTE_RECORDS_UNREADABLE,
                      "an annotation changed too fast to be read");
        } else if (table[i].is_set) {
            struct report_annotation read = {
                arena_substring(arena, table[i].key, WIRE_KEY_SIZE - 1),
                arena_substring(arena, value_of(&table[i]), WIRE_VALUE_SIZE - 1),
            };
            report->annotations[report->annotation_count++] = read;
        }
    }
    qsort(report->annotations, report->annotation_count, sizeof *report->annotations, compare_keys);
}
