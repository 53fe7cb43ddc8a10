#include "backtracer/symbols/dwarf/scope.h"

#include <dwarf.h>

struct walk {
    const struct scope_tree *tree;
    const struct address_list *addresses;
    struct scope **scopes;
    struct arena *arena;
    size_t unclaimed; /* addresses that have no function yet */
    bool is_thorough; /* also look for functions inside types and inside other functions */
    enum scope_outcome outcome;
};

bool scope_ranges_next(struct scope_ranges *ranges, const struct address_list *addresses,
                       struct address_span *held)
{
    Dwarf_Addr start, end;
    ranges->cursor = dwarf_file_ranges(ranges->die, ranges->cursor, &ranges->base, &start, &end);
    if (ranges->cursor <= 0)
        return false;
    if (ranges->base_address && !ranges->base && dwarf_hasattr(ranges->die, DW_AT_ranges)) {
        start += ranges->base_address;
        end += ranges->base_address;
    }
    ranges->start = start;
    ranges->end = end;
    /* Linkers move dropped code to 0 or 1, from where it can overlap the real thing. */
    *held = start <= 1 ? (struct address_span){0} : address_list_within(addresses, start, end);
    return true;
}

/* Makes `die` the scope of those of its addresses whose scope is `caller`. NULL if none is. */
static struct scope *claim(struct walk *walk, Dwarf_Die *die, struct scope *caller)
{
    struct scope *scope = NULL;
    struct scope_ranges ranges = {die, walk->tree->base_address};
    for (struct address_span held; scope_ranges_next(&ranges, walk->addresses, &held);) {
        for (size_t i = held.first; i < held.end; i++) {
            if (walk->scopes[i] != caller)
                continue;
            if (!scope) {
                scope = arena_alloc(walk->arena, sizeof *scope);
                *scope = (struct scope){{walk->tree->root.file, *die}, caller};
            }
            walk->scopes[i] = scope;
            walk->unclaimed -= caller == NULL;
        }
    }
    if (ranges.cursor < 0)
        walk->outcome = SCOPE_CORRUPT;
    return scope;
}

/* Whether to look inside `die`, which lies in `*scope`. Updates that for its children. */
static bool enter(struct walk *walk, Dwarf_Die *die, struct scope **scope)
{
    switch (dwarf_tag(die)) {
    case DW_TAG_subprogram:
        *scope = claim(walk, die, NULL);
        return *scope || walk->is_thorough;
    case DW_TAG_inlined_subroutine:
        *scope = *scope ? claim(walk, die, *scope) : NULL;
        return *scope || walk->is_thorough;
    /* The ranges of a block are not asked: gcc's do not always cover the calls inside. */
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
        return true;
    case DW_TAG_invalid:
        walk->outcome = SCOPE_CORRUPT;
        return false;
    default:
        return walk->is_thorough;
    }
}

static void walk_children(struct walk *walk, Dwarf_Die *parent, struct scope *scope, int depth)
{
    if (depth > SCOPE_DEPTH_MAX) {
        walk->outcome = SCOPE_TOO_DEEP;
        return;
    }
    Dwarf_Die die;
    int status = dwarf_child(parent, &die);
    while (status == 0) {
        struct scope *inner = scope;
        if (enter(walk, &die, &inner))
            walk_children(walk, &die, inner, depth + 1);
        if (walk->outcome != SCOPE_SOUND || (!scope && walk->unclaimed == 0))
            return;
        status = dwarf_siblingof(&die, &die);
    }
    if (status < 0)
        walk->outcome = SCOPE_CORRUPT;
}

static void walk_tree(struct walk *walk)
{
    Dwarf_Die root = walk->tree->root.die;
    const struct offset_list *branches = walk->tree->branches;
    if (!branches) {
        walk_children(walk, &root, NULL, 0);
        return;
    }
    for (size_t i = 0; i < branches->count && walk->unclaimed && walk->outcome == SCOPE_SOUND;
         i++) {
        Dwarf_Die die;
        struct scope *scope = NULL;
        if (!dwarf_offdie(dwarf_cu_getdwarf(root.cu), branches->offsets[i], &die))
            walk->outcome = SCOPE_CORRUPT;
        else if (enter(walk, &die, &scope))
            walk_children(walk, &die, scope, 1);
    }
}

enum scope_outcome scope_find(const struct scope_tree *tree, const struct address_list *addresses,
                              struct scope **scopes, struct arena *arena)
{
    struct walk walk = {tree, addresses, scopes, arena, .unclaimed = addresses->count};
    walk_tree(&walk);
    if (walk.unclaimed && walk.outcome == SCOPE_SOUND) {
        walk.is_thorough = true;
        walk_tree(&walk);
    }
    return walk.outcome;
}
