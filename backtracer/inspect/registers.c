/* Which registers may be shown, what each points to, and on request the bytes that are there. */
#include "backtracer/inspect/cause/diagnosis.h"

#include <stdio.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/address_names.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/inspect/place.h"

enum {
    MEMORY_SHOWN = 64
};

static const char *read_memory(struct capture *capture, uint64_t address)
{
    char text[2 * MEMORY_SHOWN + 1] = "";
    unsigned char byte;
    for (size_t i = 0;
         i < MEMORY_SHOWN && page_cache_read(capture->process.memory, address + i, &byte, 1); i++)
        snprintf(text + 2 * i, 3, "%02x", byte);
    return *text ? arena_string(&capture->report->arena, text) : NULL;
}

static const char *describe_mapping(struct capture *capture, const struct mapping *mapping,
                                    struct address_table *known)
{
    const char *place = address_table_get(known, mapping->start);
    if (place)
        return place;
    place = place_of_mapping(capture, mapping);
    /* In a list, the article is noise. */
    if (strncmp(place, "the ", 4) == 0 || strncmp(place, "an ", 3) == 0)
        place = strchr(place, ' ') + 1;
    address_table_put(known, mapping->start, (void *)place);
    return place;
}

static int register_number(const char *name)
{
    for (size_t i = 0; i < arch.shown_register_count; i++) {
        if (strcmp(arch.shown_registers[i].name, name) == 0)
            return arch.shown_registers[i].number;
    }
    return -1;
}

static struct verdict judge(struct capture *capture, const struct report_register *held)
{
    int number = register_number(held->name);
    int flags = arch.pc + 1; /* as in a wire_thread */
    if (number == flags)
        return (struct verdict){.is_shown = true};
    return (number == arch.pc ? disclosure_of_code : disclosure_of_value)(capture, held->value);
}

void diagnosis_describe_registers(struct capture *capture)
{
    struct report *report = capture->report;
    struct process *process = &capture->process;
    CLEANUP(address_table_deinit) struct address_table places = {0};
    AUTO_FREE struct named_address *in_images = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (size_t i = 0; i < report->thread_count && process->memory; i++) {
        const struct report_thread *thread = report->threads[i];
        for (size_t j = 0; j < thread->register_count; j++) {
            struct report_register *shown = &thread->registers[j];
            shown->verdict = judge(capture, shown);
            const struct mapping *mapping = memory_map_find(&process->map, shown->value);
            if (!mapping || !shown->verdict.is_shown)
                continue;
            shown->points_to = describe_mapping(capture, mapping, &places);
            /* Reading a device can have effects. */
            if (capture->options->memory && strncmp(mapping->path, "/dev/", 5) != 0)
                shown->memory = read_memory(capture, shown->value);
            in_images = alloc_grow(in_images, &capacity, count + 1, sizeof *in_images);
            in_images[count++] = (struct named_address){shown->value, shown};
        }
    }
    if (capture->options->symbolicate != SYMBOLICATE_OFF)
        address_names_find(capture, in_images, count, NAMES_FROM_IMAGE, &report->arena);
    for (size_t i = 0; i < count; i++) {
        struct report_register *shown = in_images[i].owner;
        if (in_images[i].image)
            shown->points_to = address_names_text(&in_images[i], &report->arena);
    }
}
