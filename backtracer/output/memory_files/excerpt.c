#include "backtracer/output/memory_files/excerpt.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/memory_files/plan.h"

enum {
    PLANNING_PERCENT = 40
};

void excerpt_deinit(struct excerpt *excerpt)
{
    core_facts_deinit(&excerpt->facts);
    spans_deinit(&excerpt->globals);
    free(excerpt->pieces);
    free(excerpt->storage);
    free(excerpt->marks);
    arena_deinit(&excerpt->arena);
}

static void add_piece(struct excerpt *excerpt, struct piece piece)
{
    struct piece *last = excerpt->piece_count ? &excerpt->pieces[excerpt->piece_count - 1] : NULL;
    if (last && last->mapping == piece.mapping && span_end(last->span) == piece.span.address &&
        last->bytes && last->bytes + last->span.size == piece.bytes) {
        last->span.size += piece.span.size;
        return;
    }
    excerpt->pieces = alloc_grow(excerpt->pieces, &excerpt->piece_capacity,
                                 excerpt->piece_count + 1, sizeof piece);
    excerpt->pieces[excerpt->piece_count++] = piece;
}

/* A readable mapping may have pages that are not: past the end of its file, or guards. */
static void copy(struct excerpt *excerpt, struct piece piece, struct deadline deadline)
{
    struct target *target = excerpt->snapshot->process.target;
    if (target_read(target, piece.span.address, piece.bytes, piece.span.size)) {
        add_piece(excerpt, piece);
        return;
    }
    for (uint64_t end = span_end(piece.span);
         piece.span.address < end && !deadline_passed(deadline);
         piece.span.address += piece.span.size, piece.bytes += piece.span.size) {
        piece.span.size =
            MIN(end - piece.span.address, CACHE_PAGE_SIZE - piece.span.address % CACHE_PAGE_SIZE);
        if (target_read(target, piece.span.address, piece.bytes, piece.span.size))
            add_piece(excerpt, piece);
    }
}

/* With no `storage`, they are zeros. */
static void add_spans(struct excerpt *excerpt, const struct spans *spans, uint8_t *storage,
                      struct deadline deadline)
{
    const struct memory_map *map = &excerpt->snapshot->process.map;
    for (size_t i = 0; i < spans->count && !deadline_passed(deadline); i++) {
        uint64_t at = spans->all[i].address, end = span_end(spans->all[i]);
        for (const struct mapping *mapping; at < end && (mapping = memory_map_find(map, at));) {
            struct piece piece = {{at, MIN(end, mapping->end) - at}, mapping, storage};
            at += piece.span.size;
            if (storage) {
                copy(excerpt, piece, deadline);
                storage += piece.span.size;
            } else {
                add_piece(excerpt, piece);
            }
        }
    }
}

static int compare_pieces(const void *left, const void *right)
{
    return COMPARE(((const struct piece *)left)->span.address,
                   ((const struct piece *)right)->span.address);
}

static void copy_planned(struct excerpt *excerpt, const struct plan *plan, struct deadline deadline)
{
    size_t size = 1;
    for (size_t i = 0; i < plan->kept.count; i++)
        size += plan->kept.all[i].size;
    excerpt->storage = alloc_zeroed(size, 1);
    excerpt->marks = alloc_zeroed(howmany(size, NBBY), 1);
    excerpt->storage_size = size;
    add_spans(excerpt, &plan->kept, excerpt->storage, deadline);

    CLEANUP(spans_deinit) struct spans zeros = {0};
    for (size_t i = 0; i < plan->zeros.count; i++)
        spans_add_missing(&zeros, &plan->kept, plan->zeros.all[i].address,
                          span_end(plan->zeros.all[i]));
    add_spans(excerpt, &zeros, NULL, deadline);
    if (excerpt->piece_count)
        qsort(excerpt->pieces, excerpt->piece_count, sizeof *excerpt->pieces, compare_pieces);
}

void excerpt_mark(struct excerpt *excerpt, const uint8_t *bytes, size_t size)
{
    size_t first = (size_t)(bytes - excerpt->storage);
    for (size_t i = first; i < first + size; i++)
        setbit(excerpt->marks, i);
}

static void blank_marked(struct excerpt *excerpt)
{
    for (size_t group = 0; group < howmany(excerpt->storage_size, NBBY); group++) {
        for (unsigned bits = excerpt->marks[group]; bits; bits &= bits - 1)
            excerpt->storage[group * NBBY + (size_t)__builtin_ctz(bits)] = 0;
    }
}

const char *excerpt_take(struct excerpt *excerpt, uint64_t limit, struct deadline deadline)
{
    struct process *process = &excerpt->snapshot->process;
    /* Without these, we cannot tell what must be left out. */
    int error = core_facts_read(&excerpt->facts, process->target);
    if (error || !excerpt->snapshot->has_whole_map || !process->memory)
        return "the process's memory map cannot be read";
    excerpt_list_threads(excerpt);
    if (!excerpt->thread_count)
        return "the crashed thread's registers are not known";

    CLEANUP(plan_deinit)
    struct plan plan = {excerpt, process, limit, deadline_share(deadline, PLANNING_PERCENT)};
    if (!plan_make(&plan))
        return "there is too little memory to spare";
    copy_planned(excerpt, &plan, deadline);
    excerpt_mark_strings(excerpt);
    plan_mark_spills(&plan, limit, deadline);
    blank_marked(excerpt);
    if (deadline_passed(deadline))
        return "the deadline has passed";
    /* If it went meanwhile, some of what had to be blanked may not have been found. */
    bool is_there = excerpt->piece_count &&
                    target_read(process->target, excerpt->pieces->span.address, &(char){0}, 1);
    return is_there ? NULL : "the process has gone";
}

size_t excerpt_search(const struct excerpt *excerpt, uint64_t address)
{
    size_t low = 0;
    for (size_t high = excerpt->piece_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (span_end(excerpt->pieces[middle].span) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void excerpt_print_map(const struct excerpt *excerpt, struct buffer *into)
{
    const struct memory_map *map = &excerpt->snapshot->process.map;
    for (size_t i = 0; i < map->count; i++) {
        const struct mapping *each = &map->mappings[i];
        buffer_format(
            into, "%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " %02x:%02x %" PRIu64 " ",
            each->start, each->end, each->readable ? 'r' : '-', each->writable ? 'w' : '-',
            each->executable ? 'x' : '-', each->shared ? 's' : 'p', each->file_offset,
            major(each->device), minor(each->device), each->inode);
        for (const char *rest = each->path; *rest;) {
            size_t length = strcspn(rest, "\n");
            buffer_append(into, rest, length);
            buffer_add(into, rest[length] ? "\\012" : "");
            rest += length + (rest[length] != '\0');
        }
        buffer_add(into, each->deleted ? DELETED_SUFFIX "\n" : "\n");
    }
}
