#include "backtracer/inspect/variables/describe.h"

#include "backtracer/inspect/variables/entry_values.h"
#include "backtracer/inspect/variables/saved_vectors.h"
#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/variables/locate.h"
#include "backtracer/target/memory/tls.h"

enum {
    PROLOGUE_MAX = 512 /* bytes */
};

void description_deinit(struct description *description)
{
    buffer_deinit(&description->name);
    buffer_deinit(&description->type);
    buffer_deinit(&description->value);
}

static bool is_same_position(struct line_position entry, struct line_position other)
{
    return !other.line || (entry.line == other.line && entry.column == other.column);
}

/* The prologue is the code at the function's own position, unless a macro has put all there. */
static bool is_in_prologue(const struct evaluation_frame *frame)
{
    struct scope_ranges ranges = {&frame->scope->entry.die, frame->unit->tree.base_address};
    uint64_t entry = call_site_function_entry(ranges.die, ranges.base_address);
    if (frame->is_in_call || frame->scope->caller || frame->pc - entry >= PROLOGUE_MAX)
        return false;
    uint64_t all[PROLOGUE_MAX];
    struct line_position positions[PROLOGUE_MAX] = {0};
    for (size_t i = 0; i < PROLOGUE_MAX; i++)
        all[i] = entry + i;
    struct address_span held = {0};
    scope_ranges_next(&ranges, &(struct address_list){all, PROLOGUE_MAX}, &held);
    line_table_locate(source_unit_lines(frame->unit), &(struct address_list){all, held.end},
                      positions);
    size_t size = 0;
    while (size < held.end && is_same_position(positions[0], positions[size]))
        size++;
    return frame->pc == entry || (size < held.end && frame->pc - entry < size);
}

static uint64_t find_thread_block(const struct query_frame *frame)
{
    const struct inspection *inspection = frame->image->all->query->inspection;
    const struct image *image = frame->image->loaded, *libc = process_libc(inspection->process);
    uint64_t pointer = inspection->snapshot->selected[frame->thread].thread->thread_pointer;
    if (pointer && image == process_program(inspection->process))
        return tls_program_block(image, pointer);
    return pointer && libc ? tls_library_block(libc, inspection->process->memory, image, pointer)
                           : 0;
}

static void place_thread_locals(struct query_frame *frame, const struct query_frame *previous)
{
    const Elf64_Phdr *segment = image_segment(frame->image->loaded, PT_TLS);
    if (!segment)
        return;
    bool is_same = previous && previous->image == frame->image && previous->thread == frame->thread;
    frame->state.thread_block = is_same ? previous->state.thread_block : find_thread_block(frame);
    frame->state.thread_segment = (struct span){segment->p_vaddr, segment->p_memsz};
}

void describe_frames_of_image(struct opened_images *images, struct query_frame *first)
{
    const struct query *query = images->query;
    struct query_frame *end = query->frames + query->frame_count;
    struct opened_image *image = opened_images_at(images, first->instruction);
    if (!image)
        return;
    struct offset_list offsets = {0};
    for (struct query_frame *frame = first; frame < end; frame++) {
        if (process_image_at(query->inspection->process, frame->instruction) != image->loaded)
            continue;
        frame->image = image;
        frame->state.bias = image->loaded->bias;
        frame->state.pc = frame->instruction - image->loaded->bias;
        frame->state.find_passed = entry_values_find;
        frame->state.find_saved = saved_vectors_find;
        place_thread_locals(frame, frame > first ? frame - 1 : NULL);
        offset_list_add(&offsets, frame->state.pc);
    }
    offset_list_sort(&offsets);
    struct address_list addresses = {offsets.offsets, offsets.count};
    const struct source_finding *findings = opened_image_find(image, &addresses);
    for (struct query_frame *frame = first; findings && frame < end; frame++) {
        if (frame->image != image)
            continue;
        size_t at = address_list_within(&addresses, frame->state.pc, frame->state.pc).first;
        frame->state.unit = findings[at].unit;
        frame->state.scope = findings[at].scope;
        frame->state.is_in_prologue = frame->state.scope && is_in_prologue(&frame->state);
    }
    free(offsets.offsets);
}

static bool name_address(void *owner, uint64_t address, struct buffer *name)
{
    const struct query_frame *frame = (struct query_frame *)((struct evaluation *)owner)->frame;
    return opened_images_name(frame->image->all, address, name);
}

static bool count_elements(void *owner, struct dwarf_entry *subrange, uint64_t *count)
{
    return locate_element_count(*(struct evaluation *)owner, subrange, count);
}

void describe_variable(struct description *description, struct query_frame *frame,
                       const struct variable_entry *variable)
{
    size_t steps_left = EVALUATION_STEPS;
    struct page_cache *memory = frame->image->all->query->inspection->process->memory;
    struct evaluation evaluation = {&frame->state, memory, &steps_left};
    struct value_context context = {.memory = memory,
                                    .name_address = name_address,
                                    .owner = &evaluation,
                                    .lookup = &frame->image->lookup,
                                    .unit = frame->state.unit,
                                    .count_elements = count_elements};
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct value value;
    description->outcome = locate_variable(evaluation, variable->entry, &arena, &value);
    type_name_format(&description->type, variable->entry, &context);
    if (description->outcome != OUTCOME_FOUND)
        return;
    if (!value.type.file)
        description->outcome = OUTCOME_UNREADABLE;
    else if (!value_format(&description->value, &value, &context))
        description->outcome = value.is_in_memory ? OUTCOME_UNREADABLE : OUTCOME_GONE;
}
