/* Which registers may be shown, what each points to, and on request the bytes that are there. */
#include "backtracer/inspect/inspection.h"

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

static const char *read_memory(struct inspection *inspection, uint64_t address)
{
    char text[2 * MEMORY_SHOWN + 1] = "";
    unsigned char byte;
    for (size_t i = 0;
         i < MEMORY_SHOWN && page_cache_read(inspection->process->memory, address + i, &byte, 1);
         i++)
        snprintf(text + 2 * i, 3, "%02x", byte);
    return *text ? arena_string(&inspection->report->arena, text) : NULL;
}

static const char *describe_mapping(struct inspection *inspection, const struct mapping *mapping,
                                    struct address_table *known)
{
    if (!address_table_get(known, mapping->start))
        address_table_put(known, mapping->start,
                          (void *)place_of_mapping(inspection, mapping).name);
    return address_table_get(known, mapping->start);
}

static struct verdict judge(struct inspection *inspection, const struct report_register *held)
{
    int flags = arch.pc + 1;
    if (held->number == flags)
        return (struct verdict){.is_shown = true};
    return (held->number == arch.pc ? disclosure_of_code : disclosure_of_value)(inspection,
                                                                                held->value);
}

static void list_registers(struct inspection *inspection, struct report_thread *thread,
                           const struct machine_stack *stack)
{
    int64_t wanted = inspection->options->registers;
    if (!stack->count || wanted == REGISTERS_NONE ||
        (wanted == REGISTERS_CRASHED && !thread->crashed))
        return;
    struct registers registers = machine_stack_registers(
        stack, thread->crashed ? snapshot_fault_frame(inspection->snapshot) : 0);
    thread->register_count = 0;
    thread->registers = arena_alloc(&inspection->report->arena,
                                    arch.shown_register_count * sizeof *thread->registers);
    for (size_t i = 0; i < arch.shown_register_count; i++) {
        const struct register_name *shown = &arch.shown_registers[i];
        if (registers_has(&registers, (uint64_t)shown->number))
            thread->registers[thread->register_count++] =
                (struct report_register){.name = shown->name,
                                         .value = registers.values[shown->number],
                                         .number = shown->number};
    }
}

void inspect_registers(struct inspection *inspection)
{
    struct report *report = inspection->report;
    struct process *process = inspection->process;
    CLEANUP(address_table_deinit) struct address_table places = {0};
    AUTO_FREE struct named_address *in_images = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (size_t i = 0; i < report->thread_count; i++) {
        struct report_thread *thread = report->threads[i];
        list_registers(inspection, thread, &inspection->snapshot->selected[i].stack);
        for (size_t j = 0; j < thread->register_count; j++) {
            struct report_register *shown = &thread->registers[j];
            shown->verdict = judge(inspection, shown);
            const struct mapping *mapping = memory_map_find(&process->map, shown->value);
            if (!mapping || !shown->verdict.is_shown)
                continue;
            shown->points_to = describe_mapping(inspection, mapping, &places);
            /* Reading a device can have effects. */
            if (inspection->options->memory && strncmp(mapping->path, "/dev/", 5) != 0)
                shown->memory = read_memory(inspection, shown->value);
            in_images = alloc_grow(in_images, &capacity, count + 1, sizeof *in_images);
            in_images[count++] = (struct named_address){shown->value, shown};
        }
    }
    if (inspection->options->symbolicate != SYMBOLICATE_OFF)
        address_names_find(inspection, in_images, count, NAMES_FROM_IMAGE, &report->arena);
    for (size_t i = 0; i < count; i++) {
        struct report_register *shown = in_images[i].owner;
        if (in_images[i].image)
            shown->points_to = address_names_text(&in_images[i], &report->arena);
    }
}
