#include "backtracer/symbols/expression/naming.h"

#include <dwarf.h>

#include "backtracer/symbols/expression/result.h"
#include "backtracer/symbols/variables/types.h"

enum {
    DEPTH_MAX = 12,
    EXPANSIONS_MAX = 6,
};

static const struct goal A_POINTER = {GOAL_POINTER, sizeof(uint64_t)};

/* The best of the names that have been offered. Of two ranks, the lower is better. */
struct choice {
    struct path best;
    uint64_t rank;
    bool is_tied;
    int use;
};

/* Someone who has `item = &items[i]` writes `item->x`, so the nearest variable wins. */
static uint64_t rank_of(int use, const struct path *path, const struct binding *binding,
                        const struct sum *distance)
{
    uint64_t rank = path->fit == FIT_POINTER;
    rank = rank << 1 | (binding && binding->step < use);
    rank = rank << 1 | (path->fit != FIT_EXACT);
    rank = rank << 3 | distance->count;
    return rank << 32 | (uint32_t)distance->offset;
}

static void offer(struct choice *choice, struct path path, const struct binding *binding,
                  const struct sum *distance)
{
    if (!path.fit)
        return;
    uint64_t rank = rank_of(choice->use, &path, binding, distance);
    if (!choice->best.fit || rank < choice->rank)
        *choice = (struct choice){path, rank, .use = choice->use};
    else if (rank == choice->rank)
        choice->is_tied |= strcmp(path.spelling.text, choice->best.spelling.text) != 0;
}

static struct path start_at(const struct naming *naming, const struct binding *binding)
{
    struct path path = {.spelling.text = dwarf_entry_name(binding->variable)};
    const char *name = path.spelling.text;
    /* The compiler's own, such as the iterators of a loop over a range. */
    if (!name || !*name || (strncmp(name, "__", 2) == 0 && !naming->finder.speller.is_in_library) ||
        !type_peeled_of(binding->variable, &path.type))
        return (struct path){0};
    return path;
}

/* Whether `start` accounts for a part of `address`, and for nothing else. */
static bool is_part_of(const struct sum *start, const struct sum *address, struct sum *distance)
{
    *distance = sum_add(*address, -1, *start);
    return !distance->is_unknown && distance->count + start->count == address->count;
}

static bool is_whole(const struct sum *pointer)
{
    for (size_t i = 0; i < pointer->count; i++) {
        if (pointer->terms[i].factor == 1 && pointer->terms[i].width == sizeof(uint64_t))
            return true;
    }
    return !pointer->count;
}

/* What the variable holds, also if that is in the frame. */
static struct sum value_of(struct naming *naming, const struct binding *binding, unsigned *size)
{
    struct dwarf_entry type;
    *size = binding->size;
    if (!*size && type_of(binding->variable, &type))
        *size = MIN(type_size(type), UINT16_MAX);
    return binding->is_address ? trace_slot(naming->trace, naming->step, &binding->sum, *size)
                               : binding->sum;
}

static struct path into_piece(struct naming *naming, const struct binding *binding,
                              struct sum distance, struct goal goal)
{
    if (binding->size && (distance.count || (uint64_t)distance.offset >= binding->size))
        return (struct path){0};
    distance = sum_add(distance, 1, sum_constant(binding->offset));
    return path_into(&naming->finder, start_at(naming, binding), distance, goal);
}

static void offer_inside(struct naming *naming, const struct binding *binding,
                         const struct sum *address, struct goal goal, struct choice *choice)
{
    struct sum distance;
    struct dwarf_entry type;
    if (!binding->is_address || !is_part_of(&binding->sum, address, &distance) ||
        !type_of(binding->variable, &type))
        return;
    /* Names cost most, so they are not read for what is plainly elsewhere. */
    uint64_t size = type_size(type);
    if (distance.count || (distance.offset >= 0 && (!size || (uint64_t)distance.offset < size)))
        offer(choice, into_piece(naming, binding, distance, goal), binding, &distance);
}

static void offer_through(struct naming *naming, const struct binding *binding,
                          const struct sum *address, struct goal goal, struct choice *choice)
{
    unsigned size;
    struct sum distance, value = value_of(naming, binding, &size);
    if (size != sizeof(uint64_t) || !is_part_of(&value, address, &distance) || !is_whole(&value))
        return;
    if (!value.count && (binding->is_address || (!value.offset && !naming->allows_constants) ||
                         (!value.offset && distance.count)))
        return;
    struct path pointer = into_piece(naming, binding, sum_constant(0), A_POINTER);
    struct dwarf_entry target;
    if (pointer.fit && distance.offset < 0 && !distance.count && value.offset > 0) {
        /* In `*p++`, the variable may have moved on before the access. */
        if (!type_of(pointer.type, &target) || type_size(target) != (uint64_t)value.offset ||
            distance.offset < -value.offset)
            return;
        distance.offset += value.offset;
        value.offset = 0;
    }
    struct path path = path_through(&naming->finder, pointer, &value, distance, goal);
    /* Neither a type nor a location says that the variable still has this value. */
    if (binding->step < naming->use)
        path.bytes = NULL;
    if (path.fit == FIT_EXACT || value.count)
        offer(choice, path, binding, &distance);
}

static struct path find_place(struct naming *naming, struct sum address, struct goal goal);

/* What a load has read, unless the function has put something else there since. */
static struct path find_loaded(struct naming *naming, const struct atom *load, struct goal goal)
{
    int use = naming->use;
    if (trace_is_overwritten(naming->trace, load, naming->step))
        return (struct path){0};
    naming->use = MIN(use, load->step);
    struct path path = find_place(naming, load->address, goal);
    naming->use = use;
    return path;
}

static void offer_through_loads(struct naming *naming, const struct sum *address, struct goal goal,
                                struct choice *choice)
{
    for (const struct term *term = address->terms; term < address->terms + address->count; term++) {
        struct sum value = {{*term}, 1}, distance = sum_add(*address, -1, value);
        if (!is_whole(&value))
            continue;
        if (term->atom->kind == ATOM_RESULT)
            offer(choice, result_through(naming, term->atom, distance, goal), NULL, &distance);
        if (term->atom->kind != ATOM_LOAD || term->atom->size != sizeof(uint64_t))
            continue;
        struct path pointer =
            find_loaded(naming, term->atom,
                        (struct goal){GOAL_POINTER, sizeof(uint64_t), .next = &goal, distance});
        offer(choice, path_through(&naming->finder, pointer, &value, distance, goal), NULL,
              &distance);
    }
}

static struct path conclude(struct naming *naming, const struct choice *choice)
{
    naming->is_ambiguous |= choice->is_tied;
    return choice->is_tied ? (struct path){0} : choice->best;
}

/*
 * Until `number = pair->second` is loaded, gcc says that `number` is at that member. It does not
 * live there, as a lambda's capture or a record that is passed by its address does.
 */
static bool is_borrowed_place(const struct naming *naming, const struct binding *binding)
{
    struct dwarf_entry variable = binding->variable, type;
    if (!binding->is_address || !binding->sum.count ||
        binding->sum.terms->atom->kind == ATOM_FRAME || naming->finder.speller.is_rust ||
        !type_peeled_of(variable, &type) || dwarf_entry_inherit(&variable, DW_AT_artificial))
        return false;
    return binding->size || (!type_is_record(&type) && dwarf_tag(&type.die) != DW_TAG_array_type);
}

static struct path choose_place(struct naming *naming, const struct sum *address, struct goal goal)
{
    struct choice choice = {.use = naming->use}, computed = choice;
    for (const struct binding *binding = naming->bindings; binding; binding = binding->next) {
        if (goal.kind != GOAL_ANYTHING || !is_borrowed_place(naming, binding))
            offer_inside(naming, binding, address, goal, &choice);
        offer_through(naming, binding, address, goal, &choice);
    }
    if (choice.best.fit > FIT_POINTER)
        return conclude(naming, &choice);
    offer_through_loads(naming, address, goal, &computed);
    struct binding global;
    if (computed.best.fit <= FIT_POINTER && globals_find(naming->globals, address, &global))
        offer_inside(naming, &global, address, goal, &computed);
    return conclude(naming, computed.best.fit > choice.best.fit ? &computed : &choice);
}

static struct path choose_value(struct naming *naming, const struct sum *value, struct goal goal)
{
    struct choice choice = {.use = naming->use};
    struct sum none = {0};
    for (const struct binding *binding = naming->bindings; binding; binding = binding->next) {
        unsigned size;
        struct sum held = value_of(naming, binding, &size);
        bool is_same = goal.kind == GOAL_POINTER ? size == goal.size && sum_equals(&held, value)
                                                 : sum_equals_within(held, *value, size);
        if (is_same && (held.count || (!binding->is_address && naming->allows_constants)))
            offer(&choice, into_piece(naming, binding, none, (struct goal){goal.kind, size}),
                  binding, &none);
    }
    struct atom *load = sum_lone_atom(value);
    if (!choice.best.fit && load && load->kind == ATOM_RESULT)
        return result_value(naming, load, goal);
    if (choice.best.fit || !load || load->kind != ATOM_LOAD ||
        value->terms->width < MIN(load->size, goal.kind == GOAL_POINTER ? 8 : 4))
        return conclude(naming, &choice);
    return find_loaded(naming, load, (struct goal){goal.kind, load->size});
}

typedef struct path chooser(struct naming *naming, const struct sum *sum, struct goal goal);

static struct path find(struct naming *naming, chooser *choose, struct sum sum, struct goal goal)
{
    struct path path = {0};
    if (sum.is_unknown || naming->depth == DEPTH_MAX || ++naming->finder.effort >= PATH_EFFORT_MAX)
        return path;
    naming->depth++;
    for (int i = 0; i < EXPANSIONS_MAX; i++) {
        path = choose(naming, &sum, goal);
        if (path.fit || naming->is_ambiguous || !trace_expand(naming->trace, &sum))
            break;
    }
    naming->depth--;
    naming->named = sum;
    return path;
}

static struct path find_place(struct naming *naming, struct sum address, struct goal goal)
{
    return find(naming, choose_place, address, goal);
}

struct path naming_place(struct naming *naming, struct sum address, struct goal goal)
{
    naming->is_ambiguous = false;
    return find_place(naming, address, goal);
}

struct path naming_value(struct naming *naming, struct sum value, struct goal goal)
{
    naming->is_ambiguous = false;
    return find(naming, choose_value, value, goal);
}

static const char *name_integer(struct path_finder *finder, const struct sum *number)
{
    struct naming *naming = (struct naming *)finder;
    bool was_ambiguous = naming->is_ambiguous;
    struct path path = naming_value(naming, *number, (struct goal){GOAL_INTEGER});
    naming->is_ambiguous = was_ambiguous;
    return path.fit ? path.spelling.text : NULL;
}

void naming_init(struct naming *naming, const struct binding_site *site, struct globals *globals)
{
    bool is_rust = dwarf_entry_number(&site->unit->tree.root, DW_AT_language, 0) == DW_LANG_Rust;
    *naming = (struct naming){
        {{site->trace->arena, is_rust}, globals->source, .name_integer = name_integer},
        site->trace,
        globals,
        bindings_find(site),
        site->step,
        .use = site->step};
}
