/*
 * The walk along typed pointers. One that leads to the start of an object, whose size suits it,
 * makes a claim. Two claims agree if one's type starts with the other's. Otherwise the object has
 * no type, and since it may have passed one on by then, the walk is made again without it.
 *
 * Where a number says which of an array's slots are in use, any may be stale. The block of a stale
 * one has a new owner, so a slot's claim stands only if all that points there agrees.
 */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/recorded/sizes.h"
#include "backtracer/inspect/heap/types/typing.h"

enum {
    WORD = sizeof(uint64_t),
    WALKS_MAX = 6,
    VISITS_PER_CHECK = 1 << 16,
    LOOK_AHEAD = 8,
    REMEMBERED_WORDS = 64,
    /* glibc rounds a size up to 8 past a multiple of 16, and keeps no remainder under 32. */
    GLIBC_SMALLEST = 24,
    GLIBC_ROUNDING = 16,
    GLIBC_SLACK = 32,
    GLIBC_MAPPED_MIN = 128 * 1024 - GLIBC_SLACK,
    PAGE_SIZE_MAX = 64 * 1024,
    SIZE_CLASSES_PER_DOUBLING = 4,
};

enum fit {
    FIT_UNKNOWN,
    FIT_NO,
    FIT_ONE,
    FIT_ONE_OR_MANY, /* the pointers in the object decide */
    FIT_MANY,        /* if those line up */
};

/* What was last worked out about a layout, since its objects are much alike. */
struct memo {
    uint32_t words;
    enum fit fit;
    uint32_t *leaves; /* of its first words, plus one */
};

enum slots {
    SLOTS_IN_USE,
    SLOTS_UNSURE,
    SLOTS_OF_BLOCKS, /* in use, and so are those of the arrays that they lead to */
};

/* The words of an object that may be in use. The rest is spare capacity. */
struct extent {
    uint32_t first, end;
    enum slots slots; /* if it is an array */
};

#define WHOLE ((struct extent){0, UINT32_MAX})

struct visit {
    uint32_t object;
    struct extent extent;
};

struct flow {
    const struct heap *heap;
    const struct layouts *layouts;
    uint32_t *marks;
    struct memo *memos;
    struct visit *queue;
    size_t head, tail, capacity;
    enum slots slots; /* of the object that is being visited */
    uint8_t *agrees;  /* a bit for each edge from an unsure slot. NULL until there is one */
    bool has_conflict;
    struct arena arena;
};

static void flow_deinit(struct flow *flow)
{
    free(flow->queue);
    free(flow->agrees);
    arena_deinit(&flow->arena);
}

/* The pointer or union that starts at `offset`, or 0. */
static uint32_t find_leaf(const struct layouts *layouts, uint32_t number, uint64_t offset)
{
    for (int depth = 0; number && depth < LAYOUT_NESTING_MAX; depth++) {
        const struct layout *layout = &layouts->all[number];
        uint32_t stride = layouts->all[layout->is.target].is.size;
        const struct layout_member *member;
        if (layout->is.kind == LAYOUT_ARRAY && stride) {
            offset %= stride;
            number = layout->is.target;
        } else if ((member = layouts_member_at(layouts, layout, offset))) {
            offset -= member->offset;
            number = member->layout;
        } else {
            bool is_pointer = layout->is.kind == LAYOUT_POINTER && !offset;
            return is_pointer || layout->is.kind == LAYOUT_UNION ? number : 0;
        }
    }
    return 0;
}

static uint32_t leaf_at(struct flow *flow, uint32_t number, uint32_t word)
{
    const struct layout_facts *is = &flow->layouts->all[number].is;
    uint32_t stride = is->kind == LAYOUT_ARRAY ? flow->layouts->all[is->target].is.size : 0;
    if (stride && stride % WORD == 0)
        word = stride == WORD ? 0 : word % (stride / WORD);
    if (word >= REMEMBERED_WORDS)
        return find_leaf(flow->layouts, number, (uint64_t)word * WORD);
    struct memo *memo = &flow->memos[number];
    if (!memo->leaves)
        memo->leaves = arena_alloc(&flow->arena, REMEMBERED_WORDS * sizeof *memo->leaves);
    if (!memo->leaves[word])
        memo->leaves[word] = find_leaf(flow->layouts, number, (uint64_t)word * WORD) + 1;
    return memo->leaves[word] - 1;
}

/* By how much an object may exceed what was asked for. A recorded size may be a size class. */
static uint64_t slack_of(const struct flow *flow, uint64_t bytes)
{
    if (flow->heap->recorded)
        return MAX(GLIBC_ROUNDING, bytes / (SIZE_CLASSES_PER_DOUBLING + 1));
    return bytes >= GLIBC_MAPPED_MIN ? PAGE_SIZE_MAX : GLIBC_SLACK;
}

static bool may_hold(const struct flow *flow, uint64_t size, bool is_flexible, uint64_t bytes)
{
    return size && size <= bytes && (is_flexible || bytes - size < slack_of(flow, bytes));
}

static enum fit judge_size(const struct flow *flow, const struct layout *type, uint64_t bytes)
{
    uint64_t size = type->is.size;
    if (!size || size > bytes)
        return FIT_NO;
    for (size_t i = 0; i < type->is.extension_count; i++) {
        if (may_hold(flow, type->extensions[i].size, type->extensions[i].is_flexible, bytes))
            return FIT_NO;
    }
    if (type->is.flags & LAYOUT_IS_FLEXIBLE)
        return FIT_ONE;
    if (type->is.kind != LAYOUT_POINTER && may_hold(flow, size, false, bytes)) {
        if (2 * size > bytes)
            return FIT_ONE;
        if (bytes == GLIBC_SMALLEST && !flow->heap->recorded)
            return FIT_ONE_OR_MANY;
    }
    return bytes % size < slack_of(flow, bytes) ? FIT_MANY : FIT_NO;
}

static uint32_t words_of(const struct flow *flow, uint32_t object)
{
    uint32_t words = flow->marks[object] >> MARK_WORDS_SHIFT;
    return words < MARK_WORDS_MAX ? words : flow->heap->objects[object].words;
}

static enum fit fit_of(struct flow *flow, uint32_t type, uint32_t object)
{
    struct memo *memo = &flow->memos[type];
    uint32_t words = words_of(flow, object);
    if (!memo->fit || memo->words != words) {
        memo->words = words;
        memo->fit = judge_size(flow, &flow->layouts->all[type], (uint64_t)words * WORD);
    }
    return memo->fit;
}

static bool has_edge_from(const struct heap *heap, uint32_t object, uint64_t offset)
{
    uint32_t end = heap->first_edge[object + 1];
    return end > heap->first_edge[object] && (uint64_t)heap->edges[end - 1].word * WORD >= offset;
}

/* A record with data after it is no array of records, so it takes pointers in step to tell. */
static bool lines_up(struct flow *flow, uint32_t array, uint32_t object)
{
    const struct heap *heap = flow->heap;
    const struct layout_facts *element =
        &flow->layouts->all[flow->layouts->all[array].is.target].is;
    if (element->kind == LAYOUT_POINTER)
        return true;
    if (flow->marks[object] & MARK_NO_ARRAY)
        return false;
    uint64_t end = heap_size_of(heap, object) / element->size * element->size;
    bool is_shown = false;
    for (uint32_t edge = heap->first_edge[object]; edge < heap->first_edge[object + 1]; edge++) {
        uint32_t word = heap->edges[edge].word;
        if ((uint64_t)word * WORD >= end)
            break;
        is_shown = (uint64_t)word * WORD >= element->size;
        if (!leaf_at(flow, array, word)) {
            is_shown = false;
            break;
        }
    }
    flow->marks[object] |= is_shown ? 0 : MARK_NO_ARRAY;
    return is_shown;
}

/* A recorded size may have been raised to a size class, but none of those is part of a word. */
static bool may_have_asked_for(const struct heap *heap, const struct layout_facts *type,
                               uint32_t object)
{
    return !heap->recorded || !heap->recorded->slack[object] ||
           (type->flags & LAYOUT_IS_FLEXIBLE) || recorded_size_of(heap, object) == type->size;
}

/* What a pointer says that the object is, or 0. */
static uint32_t claim_of(struct flow *flow, const struct layout_facts *pointer, uint32_t object)
{
    const struct layout *all = flow->layouts->all;
    uint32_t element = pointer->array ? all[pointer->array].is.target : pointer->target;
    if (pointer->flags & LAYOUT_LEADS_TO_ITEMS) {
        uint32_t size = all[element].is.size;
        if (!may_hold(flow, size, pointer->array, (uint64_t)words_of(flow, object) * WORD))
            return 0;
        return pointer->array ? pointer->array : element;
    }
    enum fit fit = fit_of(flow, element, object);
    if (fit == FIT_ONE_OR_MANY)
        fit = has_edge_from(flow->heap, object, all[element].is.size) ? FIT_MANY : FIT_ONE;
    if (fit == FIT_ONE)
        return may_have_asked_for(flow->heap, &all[element].is, object) ? pointer->target : 0;
    return fit == FIT_MANY && pointer->array && lines_up(flow, pointer->array, object)
               ? pointer->array
               : 0;
}

static void enqueue(struct flow *flow, uint32_t object, struct extent extent)
{
    if (flow->tail == flow->capacity && flow->head > flow->capacity / 2) {
        flow->tail -= flow->head;
        memmove(flow->queue, flow->queue + flow->head, flow->tail * sizeof *flow->queue);
        flow->head = 0;
    } else if (flow->tail == flow->capacity) {
        flow->queue = alloc_grow(flow->queue, &flow->capacity, flow->tail + 1, sizeof *flow->queue);
    }
    flow->queue[flow->tail++] = (struct visit){object, extent};
}

/* The edge that lies some words after `edge` in its node, or `end_edge`. */
static uint32_t edge_after(const struct heap *heap, uint32_t edge, uint32_t end_edge,
                           uint32_t words)
{
    uint64_t wanted = (uint64_t)heap->edges[edge].word + words;
    while (edge < end_edge && heap->edges[edge].word < wanted)
        edge++;
    return edge < end_edge && heap->edges[edge].word == wanted ? edge : end_edge;
}

/* Which word of `object` an edge points to. A full vector's end may lie past its object. */
static uint32_t word_in(const struct heap *heap, uint32_t object, uint32_t edge, uint32_t end_edge,
                        uint32_t otherwise)
{
    uint32_t offset = edge < end_edge && heap->edges[edge].to == object
                          ? heap_edge_offset(heap, edge)
                          : UINT32_MAX;
    return offset == UINT32_MAX ? otherwise : offset / WORD;
}

/* Whether the object has the pointer's type afterwards. */
static bool make_claim(struct flow *flow, const struct layout_facts *pointer, uint32_t object,
                       struct extent extent)
{
    const struct layouts *layouts = flow->layouts;
    __builtin_prefetch(&flow->heap->first_edge[object]);
    uint32_t mark = flow->marks[object], known = mark & MARK_LAYOUT;
    if (known && (known == pointer->target || known == pointer->array))
        return true;
    if ((mark & MARK_CONFLICT) || (mark & (MARK_VTABLE | MARK_LAYOUT)) == MARK_VTABLE)
        return false;
    /* The last node of a list leads back to the list, which may be at the start of its owner. */
    if (known &&
        layouts_starts_with(layouts, known, pointer->link ? pointer->link : pointer->target))
        return true;
    uint32_t claim = claim_of(flow, pointer, object);
    if (!claim || (known && layouts_starts_with(layouts, known, claim)))
        return claim != 0;
    if (!known || layouts_starts_with(layouts, claim, known)) {
        flow->marks[object] = claim | (mark & ~(uint32_t)MARK_LAYOUT);
        if (flow->slots == SLOTS_UNSURE && !(mark & MARK_VTABLE))
            flow->marks[object] |= MARK_UNSURE;
        enqueue(flow, object, extent);
        return true;
    }
    if (!(mark & MARK_VTABLE)) {
        flow->marks[object] = MARK_CONFLICT;
        flow->has_conflict = true;
    }
    return false;
}

/* Its two end blocks are claimed here, before the map can claim them whole. */
static void follow_deque(struct flow *flow, const struct layout_facts *pointer, uint32_t edge,
                         uint32_t end_edge)
{
    const struct heap *heap = flow->heap;
    const struct layout *all = flow->layouts->all;
    uint32_t map = heap->edges[edge].to;
    uint32_t first = edge_after(heap, edge, end_edge, DEQUE_FIRST_BLOCK);
    uint32_t last = edge_after(heap, edge, end_edge, DEQUE_LAST_BLOCK);
    make_claim(flow, pointer, map,
               (struct extent){word_in(heap, map, first, end_edge, 0),
                               word_in(heap, map, last, end_edge, 0) + 1, SLOTS_OF_BLOCKS});

    const struct layout_facts *to_block = &all[all[pointer->array].is.target].is;
    uint32_t ends[] = {edge_after(heap, edge, end_edge, DEQUE_FIRST_ITEM),
                       edge_after(heap, edge, end_edge, DEQUE_END_ITEM)};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        if (ends[i] == end_edge || !to_block->array)
            continue;
        uint32_t block = heap->edges[ends[i]].to;
        make_claim(flow, to_block, block,
                   (struct extent){word_in(heap, block, ends[0], end_edge, 0),
                                   word_in(heap, block, ends[1], end_edge, UINT32_MAX)});
    }
}

/* Of the array that a pointer may lead to. Every bucket of a hash table is in use. */
static enum slots slots_behind(const struct flow *flow, const struct layout_facts *pointer)
{
    const struct layout *all = flow->layouts->all;
    return flow->slots == SLOTS_OF_BLOCKS || (pointer->flags & LAYOUT_END_FOLLOWS) ||
                   all[all[pointer->array].is.target].is.link
               ? SLOTS_IN_USE
               : SLOTS_UNSURE;
}

static void note_agreement(struct flow *flow, uint32_t edge)
{
    if (flow->slots != SLOTS_UNSURE) {
        flow->marks[flow->heap->edges[edge].to] &= ~(uint32_t)MARK_UNSURE;
        return;
    }
    if (!flow->agrees)
        flow->agrees = alloc_zeroed(flow->heap->edge_count / 8 + 1, 1);
    flow->agrees[edge / 8] |= 1 << edge % 8;
}

static void follow(struct flow *flow, uint32_t leaf, uint32_t edge, uint32_t end_edge)
{
    const struct heap *heap = flow->heap;
    const struct layout_facts *pointer = &flow->layouts->all[leaf].is;
    if (pointer->kind != LAYOUT_POINTER || !(pointer->target | pointer->array) ||
        heap->edges[edge].target_word)
        return;
    uint32_t object = heap->edges[edge].to;
    struct extent extent = {0, UINT32_MAX, slots_behind(flow, pointer)};
    if (pointer->flags & LAYOUT_END_FOLLOWS)
        extent.end =
            word_in(heap, object, edge_after(heap, edge, end_edge, 1), end_edge, UINT32_MAX);
    if (pointer->flags & LAYOUT_ITERATORS_FOLLOW)
        follow_deque(flow, pointer, edge, end_edge);
    else if (make_claim(flow, pointer, object, extent))
        note_agreement(flow, edge);
}

static void prefetch_targets(const struct flow *flow, uint32_t edge)
{
    __builtin_prefetch(&flow->marks[flow->heap->edges[edge].to]);
}

/* Each stage of a visit misses the cache, so those that are next in the queue start early. */
static void prefetch_visits(const struct flow *flow)
{
    const struct heap *heap = flow->heap;
    const struct visit *next = &flow->queue[flow->head];
    if (flow->tail - flow->head <= 3 * (size_t)LOOK_AHEAD)
        return;
    __builtin_prefetch(&heap->first_edge[next[3 * (size_t)LOOK_AHEAD].object]);
    __builtin_prefetch(&flow->marks[next[3 * (size_t)LOOK_AHEAD].object]);
    __builtin_prefetch(heap->edges + heap->first_edge[next[2 * (size_t)LOOK_AHEAD].object]);
    const uint32_t *first = &heap->first_edge[next[LOOK_AHEAD].object];
    for (uint32_t edge = first[0]; edge < MIN(first[1], first[0] + LOOK_AHEAD); edge++)
        prefetch_targets(flow, edge);
}

static void visit_object(struct flow *flow, struct visit visit)
{
    const struct heap *heap = flow->heap;
    uint32_t layout = flow->marks[visit.object] & MARK_LAYOUT;
    uint32_t end = heap->first_edge[visit.object + 1];
    bool is_array = flow->layouts->all[layout].is.kind == LAYOUT_ARRAY;
    flow->slots = is_array ? visit.extent.slots : SLOTS_IN_USE;
    for (uint32_t edge = heap->first_edge[visit.object];
         layout && edge < end && heap->edges[edge].word < visit.extent.end; edge++) {
        if (end - edge > LOOK_AHEAD)
            prefetch_targets(flow, edge + LOOK_AHEAD);
        if (heap->edges[edge].word >= visit.extent.first)
            follow(flow, leaf_at(flow, layout, heap->edges[edge].word), edge, end);
    }
}

static bool drain(struct flow *flow, size_t *visits, struct deadline deadline)
{
    /* Only layouts that contain each other could have an object visited that often. */
    size_t most = LAYOUT_NESTING_MAX * flow->heap->object_count;
    while (flow->head < flow->tail) {
        if (++*visits > most || (*visits % VISITS_PER_CHECK == 0 && deadline_passed(deadline)))
            return false;
        prefetch_visits(flow);
        visit_object(flow, flow->queue[flow->head++]);
    }
    flow->head = flow->tail = 0;
    return true;
}

static void follow_root(struct flow *flow, size_t node)
{
    const struct heap *heap = flow->heap;
    const struct heap_root *root = &heap->roots[node - heap->object_count];
    uint32_t end =
        root->kind == ROOT_GLOBAL || root->kind == ROOT_TLS ? heap->first_edge[node + 1] : 0;
    for (uint32_t edge = heap->first_edge[node]; edge < end; edge++) {
        uint64_t offset;
        const struct typed_variable *variable = type_sources_variable(heap, root, edge, &offset);
        if (variable)
            follow(flow, find_leaf(flow->layouts, variable->layout, offset), edge, end);
    }
}

/* Only the conflicts are kept from an earlier walk. */
static void reset_marks(struct flow *flow)
{
    const struct heap *heap = flow->heap;
    for (uint32_t object = 0; object < heap->object_count; object++) {
        uint32_t type = heap->objects[object].type, words = heap->objects[object].words;
        uint32_t mark = flow->has_conflict ? flow->marks[object] & MARK_CONFLICT : 0;
        if (type) {
            uint32_t layout = heap->typing->class_layouts[type];
            bool fits = flow->layouts->all[layout].is.size <= (uint64_t)words * WORD;
            mark = MARK_VTABLE | (fits ? layout : 0);
        }
        flow->marks[object] = mark | MIN(words, MARK_WORDS_MAX) << MARK_WORDS_SHIFT;
    }
    flow->has_conflict = false;
}

/* Roots go first: a vtable at the start of an array says nothing of where its items end. */
static bool walk(struct flow *flow, struct deadline deadline)
{
    const struct heap *heap = flow->heap;
    size_t visits = 0;
    bool has_classes = heap->type_count > 1;
    reset_marks(flow);
    flow->slots = SLOTS_IN_USE;
    for (size_t node = heap->object_count; node < heap_node_count(heap); node++)
        follow_root(flow, node);
    if (!drain(flow, &visits, deadline))
        return false;
    for (uint32_t object = 0; has_classes && object < heap->object_count; object++) {
        uint32_t layout = flow->marks[object] & MARK_LAYOUT;
        if (!layout || layout != heap->typing->class_layouts[heap->objects[object].type])
            continue;
        enqueue(flow, object, WHOLE);
        if (!drain(flow, &visits, deadline))
            return false;
    }
    return true;
}

static void dispute_unsure_claims(struct flow *flow)
{
    const struct heap *heap = flow->heap;
    for (uint32_t from = 0; flow->agrees && from < heap_node_count(heap); from++) {
        for (uint32_t edge = heap->first_edge[from]; edge < heap->first_edge[from + 1]; edge++) {
            uint32_t to = heap->edges[edge].to;
            if (heap->edges[edge].target_word || to == from ||
                (flow->agrees[edge / 8] >> edge % 8 & 1) || !(flow->marks[to] & MARK_UNSURE))
                continue;
            flow->marks[to] = MARK_CONFLICT;
            flow->has_conflict = true;
        }
    }
}

bool type_flow_run(const struct heap *heap, uint32_t *marks, struct deadline deadline)
{
    CLEANUP(flow_deinit) struct flow flow = {heap, &heap->typing->layouts, marks};
    flow.memos = arena_alloc(&flow.arena, flow.layouts->count * sizeof *flow.memos);
    for (int walks = 0; walks < WALKS_MAX && walk(&flow, deadline); walks++) {
        /* Only once, or each type that is taken back would put others in doubt. */
        if (!walks)
            dispute_unsure_claims(&flow);
        if (!flow.has_conflict)
            return true;
    }
    return false;
}
