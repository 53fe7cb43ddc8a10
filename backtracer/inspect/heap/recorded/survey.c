#include "backtracer/inspect/heap/recorded/survey.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/system_call.h"
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/glibc/internals.h"
#include "backtracer/inspect/heap/recorded/mallocng.h"

enum {
    WORD = sizeof(uint64_t)
};

void survey_deinit(struct survey *survey)
{
    free(survey->owned);
    free(survey->blocks);
}

static void add_owned(void *argument, struct span span)
{
    struct survey *survey = argument;
    survey->owned = alloc_grow(survey->owned, &survey->owned_capacity, survey->owned_count + 1,
                               sizeof *survey->owned);
    survey->owned[survey->owned_count++] =
        (struct heap_range){span.address, span.address + span.size};
}

static void add_block(void *argument, struct span span)
{
    struct survey *survey = argument;
    if (!survey->lists_blocks || survey->block_count == HEAP_OBJECTS_MAX)
        return;
    survey->blocks = alloc_grow(survey->blocks, &survey->block_capacity, survey->block_count + 1,
                                sizeof *survey->blocks);
    survey->blocks[survey->block_count++] =
        (struct heap_object){span.address, (uint32_t)MIN(span.size / WORD, UINT32_MAX)};
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct heap_range *)left)->start,
                   ((const struct heap_range *)right)->start);
}

static int compare_blocks(const void *left, const void *right)
{
    return COMPARE(((const struct heap_object *)left)->address,
                   ((const struct heap_object *)right)->address);
}

static void sort_owned(struct survey *survey)
{
    if (survey->owned)
        qsort(survey->owned, survey->owned_count, sizeof *survey->owned, compare_ranges);
}

static void merge_owned(struct survey *survey)
{
    sort_owned(survey);
    size_t kept = 0;
    for (size_t i = 0; i < survey->owned_count; i++) {
        if (kept && survey->owned[i].start <= survey->owned[kept - 1].end)
            survey->owned[kept - 1].end = MAX(survey->owned[kept - 1].end, survey->owned[i].end);
        else
            survey->owned[kept++] = survey->owned[i];
    }
    survey->owned_count = kept;
}

static void survey_musl(struct survey *survey, struct process *process, const struct image *libc)
{
    if (!mallocng_visit(process, libc, &(struct mallocng_visitor){add_owned, add_block, survey}) ||
        survey->block_count == HEAP_OBJECTS_MAX) {
        survey->owned_count = survey->block_count = 0;
        survey->lists_blocks = false;
    }
    if (!survey->block_count)
        return;
    /* A slot that holds a group of smaller ones is no block. */
    sort_owned(survey);
    qsort(survey->blocks, survey->block_count, sizeof *survey->blocks, compare_blocks);
    size_t kept = 0;
    for (size_t i = 0, group = 0; i < survey->block_count; i++) {
        uint64_t address = survey->blocks[i].address;
        while (group < survey->owned_count && survey->owned[group].start < address)
            group++;
        if (group == survey->owned_count || survey->owned[group].start != address)
            survey->blocks[kept++] = survey->blocks[i];
    }
    survey->block_count = kept;
}

/* Halfway through a call, malloc's headers and lists disagree. A thread's cache has no lock. */
static bool may_be_inside_malloc(const struct heap *heap, const struct image *libc)
{
    const struct snapshot *snapshot = heap->inspection->snapshot;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        const struct thread *thread = &snapshot->threads.all[i];
        uint64_t pc = thread->registers.values[arch.pc];
        bool has_crashed =
            heap->inspection->report->kind != REPORT_DUMP && thread->tid == snapshot->crashed_tid;
        struct interrupted_call call;
        if (!has_crashed && thread->state == THREAD_STOPPED && pc >= libc->start &&
            pc < libc->end &&
            !system_call_interrupted(heap->inspection->process->memory, &thread->registers, &call))
            return true;
    }
    return false;
}

/* Takes in the damage that glibc's walker has found. Its other troubles cost only precision. */
static void take_damage(struct heap *heap, const struct heap *walked, const struct image *libc)
{
    if (may_be_inside_malloc(heap, libc)) {
        heap->looks_damaged = true;
        heap_note_partial(heap, "malloc's own records do not add up, but a thread may have been "
                                "changing them, so the answers are partial");
        return;
    }
    struct report *report = heap->inspection->report;
    const struct notes *notes = &walked->inspection->report->notes;
    for (size_t i = 0; i < notes->count; i++) {
        if (notes->all[i].code == NOTE_HEAP_CORRUPT)
            notes_add(&report->notes, NOTE_HEAP_CORRUPT, "%s", notes->all[i].text);
    }
    heap->looks_damaged = heap->is_partial = report->notes.incomplete = true;
    if (!walked->corruption)
        return;
    struct heap_corruption *copy = heap->corruption = arena_alloc(&report->arena, sizeof *copy);
    *copy = *walked->corruption;
    if (copy->before)
        copy->before = memcpy(arena_alloc(&report->arena, sizeof *copy->before), copy->before,
                              sizeof *copy->before);
}

static void walk_glibc(struct survey *survey, struct heap *heap, struct heap *walked,
                       const struct image *libc)
{
    walked->deadline = heap->deadline;
    walked->memory_budget = heap->memory_budget;
    walked->listener = heap->listener;
    walked->ended_threads = heap->ended_threads;
    walked->ended_thread_count = heap->ended_thread_count;
    walked->watch_count = heap->watch_count;
    memcpy(walked->watches, heap->watches, sizeof heap->watches);
    walked->reader = heap->reader;
    survey->lists_blocks = glibc_walk(walked, libc) && !walked->is_partial;
    walked->reader = NULL;

    if (walked->allocator)
        heap->allocator = arena_string(&heap->arena, walked->allocator);
    if (walked->looks_damaged)
        take_damage(heap, walked, libc);
    for (size_t i = 0; i < walked->covered_count; i++)
        heap_cover(heap, walked->covered[i].start, walked->covered[i].end);
    if (!survey->lists_blocks)
        return;
    heap->arena_count = walked->arena_count;
    heap->free_bytes = walked->free_bytes;
    memcpy(heap->watches, walked->watches, sizeof heap->watches);
    survey->blocks = walked->objects;
    survey->block_count = walked->object_count;
    walked->objects = NULL;
}

/* On a heap and a report of its own, since a release that it refuses is no obstacle here. */
static void survey_glibc(struct survey *survey, const struct inspection *inspection,
                         struct heap *heap, const struct image *libc)
{
    CLEANUP(report_deinit) struct report report = {0};
    struct inspection aside = *inspection;
    aside.report = &report;
    CLEANUP(heap_deinit) struct heap walked = {&aside};
    if (heap)
        walk_glibc(survey, heap, &walked, libc);
    else
        glibc_find_arenas(&walked, &(struct glibc){libc});
    /* The program may have taken a part of the main arena's range for itself, with sbrk. */
    for (size_t i = 0; (!heap || survey->lists_blocks) && i < walked.segment_count; i++) {
        const struct heap_segment *segment = &walked.segments[i];
        add_owned(survey, (struct span){segment->start, segment->end - segment->start});
    }
}

static void take_survey(struct survey *survey, struct inspection *inspection, struct heap *heap,
                        const struct recording *recording)
{
    const struct image *allocator = recording->allocator;
    *survey = (struct survey){0};
    if (allocator && glibc_is_in(allocator)) {
        survey_glibc(survey, inspection, heap, allocator);
    } else if (allocator && code_owner_of_image(allocator->path) == OWNER_LIBC) {
        survey->lists_blocks = heap;
        survey_musl(survey, inspection->process, allocator);
        if (heap)
            heap->allocator = "musl";
    } else {
        recording_list_allocator_memory(recording, add_owned, survey);
    }
    merge_owned(survey);
}

void survey_init(struct survey *survey, struct inspection *inspection,
                 const struct recording *recording)
{
    take_survey(survey, inspection, NULL, recording);
}

void survey_init_for_heap(struct survey *survey, struct heap *heap,
                          const struct recording *recording)
{
    const struct image *allocator = recording->allocator;
    heap->allocator = arena_string(&heap->arena, allocator ? basename(allocator->path) : "unknown");
    take_survey(survey, heap->inspection, heap, recording);
}

const struct heap_range *survey_range_at(const struct survey *survey, uint64_t address)
{
    for (size_t low = 0, high = survey->owned_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (address < survey->owned[middle].start)
            high = middle;
        else if (address >= survey->owned[middle].end)
            low = middle + 1;
        else
            return &survey->owned[middle];
    }
    return NULL;
}
