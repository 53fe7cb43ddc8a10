#include "backtracer/target/records.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "protocol/api_records.h"

enum {
    REREADS_MAX = 16
};

_Static_assert((int)WIRE_ANNOTATIONS <= (int)ANNOTATIONS_MAX, "they all fit");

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
        struct memory_read reads[] = {{address, sizeof *slot, slot},
                                      {address, sizeof *slot, again}};
        if (reread == REREADS_MAX)
            return false;
        target->ops->read(target, reads, COUNT_OF(reads));
    }
    return true;
}

void annotations_read(struct target *target, struct notes *notes,
                      void (*found)(void *argument, const char *key, const char *value),
                      void *argument)
{
    uint64_t address = target->hook.annotations;
    if (!address)
        return;
    AUTO_FREE struct wire_annotation *table = alloc_zeroed(WIRE_ANNOTATIONS, 2 * sizeof *table);
    struct wire_annotation *again = table + WIRE_ANNOTATIONS;
    if (!target_read(target, address, table, WIRE_ANNOTATIONS * sizeof *table) ||
        !target_read(target, address, again, WIRE_ANNOTATIONS * sizeof *table)) {
        notes_add(notes, NOTE_RECORDS_UNREADABLE, "the annotations cannot be read");
        return;
    }
    for (size_t i = 0; i < WIRE_ANNOTATIONS; i++) {
        if (!settle(target, address + i * sizeof *table, &table[i], &again[i])) {
            notes_add(notes, NOTE_RECORDS_UNREADABLE, "an annotation changed too fast to be read");
        } else if (table[i].is_set) {
            char *value = table[i].values[table[i].revision % 2];
            table[i].key[WIRE_KEY_SIZE - 1] = value[WIRE_VALUE_SIZE - 1] = '\0';
            found(argument, table[i].key, value);
        }
    }
}
