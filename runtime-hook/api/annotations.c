/* Annotations: a fixed table, in which a new value is written beside the old one. */
#include <string.h>

#include "runtime-hook/api/inquest.h"
#include "runtime-hook/api/records.h"
#include "runtime-hook/state/published.h"
#include "runtime-hook/sys/sys.h"

static _Atomic int32_t lock;

/* The slot that has the key, or else a free one, or else NULL. */
static struct wire_annotation *find_slot(struct wire_annotation *table, const char *key)
{
    struct wire_annotation *unused = NULL;
    for (struct wire_annotation *slot = table; slot < table + WIRE_ANNOTATIONS; slot++) {
        if (!slot->is_set)
            unused = unused ? unused : slot;
        else if (strncmp(slot->key, key, WIRE_KEY_SIZE) == 0)
            return slot;
    }
    return unused;
}

static void copy_string(char *into, const char *text, size_t size)
{
    for (size_t i = 0; i < size - 1 && (into[i] = text[i]); i++)
        continue;
}

static void fill(struct wire_annotation *slot, const char *key, const char *value)
{
    if (!slot->is_set)
        copy_string(slot->key, key, WIRE_KEY_SIZE);
    copy_string(slot->values[(slot->revision + 1) % 2], value, WIRE_VALUE_SIZE);
    slot->revision++;
    slot->is_set = true;
}

int inquest_annotate(const char *key, const char *value)
{
    if (!key || !*key)
        return sys_fail(EINVAL);
    if (strlen(key) >= WIRE_KEY_SIZE || (value && strlen(value) >= WIRE_VALUE_SIZE))
        return sys_fail(E2BIG);
    struct wire_annotation *table =
        records_map_once(PUBLISHED_POINTER(annotations), WIRE_ANNOTATIONS * sizeof *table);
    if (!table || !records_lock(&lock))
        return -1;
    struct wire_annotation *slot = find_slot(table, key);
    int result = 0;
    if (!slot)
        result = value ? sys_fail(ENOSPC) : 0;
    else if (value)
        fill(slot, key, value);
    else
        slot->is_set = false;
    records_unlock(&lock);
    return result;
}
