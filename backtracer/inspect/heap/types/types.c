#include "backtracer/inspect/heap/types/types.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/types/typing.h"
#include "backtracer/symbols/layouts/layout_worker.h"
#include "backtracer/symbols/layouts/records.h"

enum {
    LOOKUP_PERCENT = 70 /* of the time; the walk has the rest */
};

void heap_typing_destroy(struct heap_typing *typing)
{
    if (!typing)
        return;
    layouts_deinit(&typing->layouts);
    free(typing->globals.all);
    free(typing->thread_locals.all);
    free(typing->marks);
    address_table_deinit(&typing->field_names);
    arena_deinit(&typing->arena);
    free(typing);
}

static void take_stream(struct heap *heap, const struct buffer *stream, struct deadline deadline)
{
    if (layouts_read(&heap->typing->layouts, reader_over(stream->bytes, stream->length)))
        return;
    struct notes *notes = &heap->inspection->report->notes;
    if (deadline_passed(deadline))
        notes_add(notes, NOTE_SYMBOLS_DEADLINE,
                  "types and fields are missing: there was no time to read the DWARF");
    else
        notes_add(notes, NOTE_DEBUG_INFO_LIMIT,
                  "types and fields may be missing: the DWARF could not be read with the time and "
                  "memory that there was, or is corrupt");
}

/* For the images of which we had no DWARF. */
static void ask_requester(struct heap *heap, struct layout_query *query)
{
    const struct layouts *layouts = &heap->typing->layouts;
    for (size_t i = 0; i < layouts->subject_count; i++) {
        const struct layout_subject *subject = &layouts->subjects[i];
        if (subject->kind == LAYOUT_RECORD_IMAGE && subject->image < query->image_count) {
            struct layout_query_image *image = &query->images[subject->image];
            image->interest = INTEREST_NONE;
            image->granules.count = 0;
            image->wants_thread_locals = false;
        }
    }
    bool is_worthwhile = false;
    for (size_t i = 0; i < query->image_count; i++)
        is_worthwhile |= query->images[i].interest != INTEREST_NONE;
    if (!is_worthwhile)
        return;
    AUTO_BUFFER struct buffer question = {0}, reply = {0};
    layout_query_write(query, &question);
    if (heap->listener.ask_layouts(heap->listener.argument, &question, &reply))
        take_stream(heap, &reply, DEADLINE_NEVER);
}

static void find_layouts(struct heap *heap, struct deadline deadline, uint64_t memory)
{
    CLEANUP(layout_query_deinit) struct layout_query query = {0};
    type_query_make(heap, &query);
    struct symbol_settings settings = symbol_settings_for(heap->inspection->options, deadline);
    settings.memory_budget = memory;
    AUTO_BUFFER struct buffer stream = {0};
    layout_worker_run(&query, &settings, &stream);
    take_stream(heap, &stream, deadline);
    if (heap->listener.ask_layouts)
        ask_requester(heap, &query);

    const struct layouts *layouts = &heap->typing->layouts;
    for (size_t i = 0; i < layouts->subject_count; i++) {
        if (layouts->subjects[i].kind == LAYOUT_RECORD_CAP)
            notes_add(&heap->inspection->report->notes, NOTE_DEBUG_INFO_LIMIT,
                      "some types and fields are missing: only %d types are read", LAYOUTS_MAX);
    }
}

/* Layouts of one name share a type, so that totals have one line for it. */
static uint32_t type_named(struct heap *heap, const char *name, struct address_table *known)
{
    uint64_t key = record_hash_text(0, name);
    uintptr_t type = (uintptr_t)address_table_get(known, key);
    if (!type) {
        heap->types = alloc_grow(heap->types, &heap->type_capacity, heap->type_count + 1,
                                 sizeof *heap->types);
        heap->types[heap->type_count] = name;
        type = heap->type_count++;
        address_table_put(known, key, (void *)type);
    }
    return (uint32_t)type;
}

static void name_objects(struct heap *heap)
{
    const struct heap_typing *typing = heap->typing;
    CLEANUP(address_table_deinit) struct address_table known = {0};
    AUTO_FREE uint32_t *types = alloc_zeroed(typing->layouts.count, sizeof *types);
    for (size_t i = 0; i < heap->object_count; i++) {
        uint32_t layout = typing->marks[i] & MARK_LAYOUT;
        if (!layout || layout == typing->class_layouts[heap->objects[i].type] ||
            !*typing->layouts.all[layout].name)
            continue;
        if (!types[layout])
            types[layout] = type_named(heap, typing->layouts.all[layout].name, &known);
        heap->objects[i].type = types[layout];
    }
}

void heap_types_infer(struct heap *heap, struct deadline deadline, uint64_t memory)
{
    if (!heap->was_read || !heap->object_count || (heap->may_try_again && heap->looks_damaged))
        return;
    struct heap_typing *typing = heap->typing = alloc_zeroed(1, sizeof *typing);
    find_layouts(heap, deadline_share(deadline, LOOKUP_PERCENT), memory);
    if (typing->layouts.count <= 1)
        return;
    type_sources_take(heap);
    type_sources_name_roots(heap);
    AUTO_FREE uint32_t *marks = alloc_zeroed(heap->object_count, sizeof *marks);
    if (!type_flow_run(heap, marks, deadline)) {
        bool is_late = deadline_passed(deadline);
        notes_add(&heap->inspection->report->notes,
                  is_late ? NOTE_SYMBOLS_DEADLINE : NOTE_DEBUG_INFO_LIMIT,
                  "types and fields are missing: %s",
                  is_late ? "there was no time to follow the pointers"
                          : "too much of the evidence conflicts");
        return;
    }
    typing->marks = marks;
    marks = NULL;
    name_objects(heap);
}
