#include "backtracer/symbols/calls/stack_links.h"

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/calls/function_symbols.h"
#include "backtracer/symbols/elf/symbol_name.h"

enum {
    CHAIN_MAX = 32,
    STEPS_MAX = 4096 /* of one search */
};

/* What lies between a call and the frame that it led to. */
struct link {
    const struct call_target *call;
    const struct site_facts *callee;
    bool is_gap;
    struct call_jump **jumps; /* outermost first */
    size_t jump_count;
    struct site *renamed; /* the callee, if the last jump was that of a function folded into it */
    struct link *next;    /* with the same hash */
};

struct search {
    struct stack_links *links;
    const struct site *callee;
    struct call_jump *path[CHAIN_MAX], *found[CHAIN_MAX];
    const struct call_node *through[CHAIN_MAX];
    bool is_on_cycle[CHAIN_MAX];
    size_t found_length, steps;
    size_t chain_count;
    bool is_doubtful; /* there may be more chains than were counted */
    bool is_waiting;  /* for a worker's answer */
};

static bool has_symbol(const struct site_facts *facts, const char *name)
{
    for (size_t i = 0; name && i < facts->symbols.count; i++) {
        if (function_symbols_are_alike(facts->symbols.names[i], name))
            return true;
    }
    return false;
}

static bool names_callee(const struct call_target *target, const struct report_image *image,
                         const struct site *callee)
{
    return (image == callee->image && target->address && target->address == callee->facts->start) ||
           has_symbol(callee->facts, target->name);
}

/* By any of its aliases: a cold piece has only the name that the function was defined by. */
static bool is_callee(const struct call_node *node, const struct site *callee)
{
    for (size_t i = 0; i < node->symbols.count; i++) {
        if (has_symbol(callee->facts, node->symbols.names[i]))
            return true;
    }
    return false;
}

static const struct call_node *node_in(struct search *search, struct image_calls *image,
                                       const struct call_target *target)
{
    const struct call_node *node = call_node_obtain(image->nodes, target, search->links->arena);
    search->is_waiting |= node->is_wanted;
    return node;
}

static const struct call_node unknown = {.kind = NODE_UNKNOWN}, far = {.kind = NODE_OPAQUE};

/*
 * `node` is what `*image` has by that name, or NULL. If two images export it, the loader may have
 * chosen either, so the jumps of neither count.
 */
static const struct call_node *find_export(struct search *search, const struct call_target *import,
                                           const struct image_calls *importer,
                                           const struct call_node *node, struct image_calls **image)
{
    struct stack_links *links = search->links;
    const struct image_calls *asked = *image;
    for (struct image_calls *each = links->images; each < links->images + links->image_count;
         each++) {
        if (!each->image || each == importer || each == asked)
            continue;
        const struct call_node *other = node_in(search, each, import);
        if (other->kind == NODE_ABSENT || (node && node->jump_count && other->kind == NODE_UNKNOWN))
            continue;
        if (!node) {
            node = other;
            *image = each;
        } else {
            node = node->kind == NODE_UNKNOWN || other->kind == NODE_UNKNOWN ? &unknown : &far;
        }
    }
    return node ? node : &far;
}

/* Follows a call that the loader binds. The callee's image mostly settles it, so it comes first. */
static const struct call_node *resolve(struct search *search, const struct call_target *target,
                                       struct image_calls **image)
{
    const struct call_node *own = node_in(search, *image, target);
    if (own->kind != NODE_IMPORTED && (!own->is_replaceable || is_callee(own, search->callee)))
        return own->kind == NODE_ABSENT ? &unknown : own;

    struct call_target import = {own->is_replaceable ? target->name : own->symbols.names[0],
                                 .kind = TARGET_EXPORT};
    struct image_calls *importer = *image;
    struct image_calls *callee_image = &search->links->images[search->callee->image->index];
    const struct call_node *node =
        callee_image == importer ? NULL : node_in(search, callee_image, &import);
    if (node && node->kind == NODE_ABSENT)
        node = NULL;
    if (node && (!node->jump_count || is_callee(node, search->callee)))
        return node;
    if (own->is_replaceable)
        return node ? &far : find_export(search, &import, importer, own, image);
    *image = callee_image;
    return find_export(search, &import, importer, node, image);
}

static void place(struct call_jump *jump, const struct image_calls *image)
{
    jump->site.image = image->image;
    jump->site.address = jump->site.offset + image->bias;
    jump->site.verdict.is_shown = true;
}

static void count_chain(struct search *search, size_t length)
{
    search->chain_count++;
    search->found_length = length;
    memcpy(search->found, search->path, length * sizeof *search->path);
}

static void follow_jumps(struct search *search, const struct call_node *node,
                         struct image_calls *image, size_t depth)
{
    for (size_t i = 0; i < depth; i++) {
        if (search->through[i] == node) {
            search->is_on_cycle[i] = true;
            return;
        }
    }
    if (node->kind != NODE_COMPLETE || depth == CHAIN_MAX || ++search->steps > STEPS_MAX) {
        search->is_doubtful |= !node->is_wanted;
        return;
    }
    search->through[depth] = node;
    search->is_on_cycle[depth] = false;
    size_t chains_before = search->chain_count;
    for (size_t i = 0; i < node->jump_count && !search->is_doubtful; i++) {
        struct call_jump *jump = search->path[depth] = &node->jumps[i];
        struct image_calls *next_image = image;
        const struct call_node *next = NULL;
        place(jump, image);
        if (!call_target_is_known(&jump->target))
            search->is_doubtful = true;
        else if (names_callee(&jump->target, image->image, search->callee) ||
                 is_callee(next = resolve(search, &jump->target, &next_image), search->callee))
            count_chain(search, depth + 1);
        else
            follow_jumps(search, next, next_image, depth + 1);
        search->is_doubtful |= search->chain_count > 1;
    }
    /* It may have gone round any number of times. */
    search->is_doubtful |= search->is_on_cycle[depth] && search->chain_count > chains_before;
}

/* A call gets there with no function in between: by an IFUNC of libc's, or to be bound. */
static bool is_reached_unseen(const struct site *callee)
{
    return !callee->image->path || !strchr(callee->image->path, '/') ||
           strncmp(callee->facts->symbols.names[0], "_dl_runtime_", strlen("_dl_runtime_")) == 0;
}

/* Makes `own` the site of one function in the code at `shared`. */
static struct site *site_with_calls(struct site *own, const struct site *shared, struct site named)
{
    *own = *shared;
    own->calls = named.calls;
    own->call_count = named.call_count;
    own->sharers = (struct name_list){0};
    own->twin = named.twin ? named.twin : "";
    own->lacks_own_dwarf = named.lacks_own_dwarf || !named.twin;
    return own;
}

/* NULL while an answer is awaited. */
static struct link *search_link(struct stack_links *links, const struct call_target *call,
                                const struct site *caller, const struct site *callee)
{
    struct search search = {links, callee};
    struct image_calls *image = &links->images[caller->image->index];
    const struct call_node *node = resolve(&search, call, &image);
    bool is_other = node->kind != NODE_UNKNOWN && !is_callee(node, callee);
    if (is_other)
        follow_jumps(&search, node, image, 0);
    if (search.is_waiting && !(is_other && search.is_doubtful))
        return NULL;

    struct link *link = arena_alloc(links->arena, sizeof *link);
    *link = (struct link){call, callee->facts};
    link->is_gap = is_other && (search.is_doubtful || search.chain_count != 1);
    if (is_other && !link->is_gap) {
        link->jump_count = search.found_length;
        link->jumps = arena_alloc(links->arena, link->jump_count * sizeof *link->jumps);
        memcpy(link->jumps, search.found, link->jump_count * sizeof *link->jumps);
        if (link->jumps[link->jump_count - 1]->is_folding)
            link->renamed = site_with_calls(arena_alloc(links->arena, sizeof *callee), callee,
                                            link->jumps[--link->jump_count]->site);
    }
    return link;
}

/* NULL if nothing lies between them, as far as is known. */
static const struct link *link_between(struct stack_links *links, const struct call_target *call,
                                       const struct site *caller, const struct site *callee)
{
    if (!call || names_callee(call, caller->image, callee) || is_reached_unseen(callee))
        return NULL;
    uint64_t key = (uintptr_t)call * 31 + (uintptr_t)callee->facts;
    struct link *first = address_table_get(&links->links, key), *link = first;
    while (link && (link->call != call || link->callee != callee->facts))
        link = link->next;
    if (!link && (link = search_link(links, call, caller, callee))) {
        link->next = first;
        address_table_put(&links->links, key, link);
    }
    return link;
}

/* Whether it surely made the call that led to the frame before it, and that one has a symbol. */
static bool is_caller(const struct frame *caller)
{
    const struct site *site = caller->site, *callee = caller[-1].site;
    return site->kind == SITE_RETURN && !site->is_signal_return && caller->trust == TRUST_CFI &&
           !caller->follows_gap && callee->facts && callee->facts->symbols.count &&
           !callee->is_signal_return;
}

/* `twin` is the function that the caller is in, if it is one of several. */
static const struct call_target *call_of(const struct frame *caller, const struct call_twin *twin)
{
    if (!caller->site->facts || !is_caller(caller))
        return NULL;
    const struct call_target *call = twin ? &twin->target : &caller->site->facts->target;
    return call_target_is_known(call) ? call : NULL;
}

static const char *imported_name(struct stack_links *links, const struct frame *caller)
{
    const struct report_image *image = caller->site->image;
    if (!is_caller(caller) || !image || image == caller[-1].site->image ||
        image->index >= links->image_count || !links->images[image->index].image)
        return NULL;
    struct call_target call = {.address = caller->site->offset, .kind = TARGET_IN_CODE};
    const struct call_node *node =
        call_node_obtain(links->images[image->index].nodes, &call, links->arena);
    return node->kind == NODE_IMPORTED ? node->symbols.names[0] : NULL;
}

/* Which function the frame before `caller` is in. NULL unless its code is folded, and that is
 * known. */
static struct call_twin *twin_called(struct stack_links *links, const struct frame *caller,
                                     const struct call_target *call, const struct link *link)
{
    const struct site_facts *facts = caller[-1].site->facts;
    if (!facts || !facts->twin_count || (link && (link->is_gap || link->renamed)))
        return NULL;
    if (link && link->jump_count)
        call = &link->jumps[link->jump_count - 1]->target;
    const char *name = call ? call->name : imported_name(links, caller);
    struct call_twin *called = NULL;
    for (size_t i = 0; name && i < facts->twin_count; i++) {
        if (!function_symbols_may_mean(facts->twins[i].symbol, name))
            continue;
        if (called)
            return NULL;
        called = &facts->twins[i];
    }
    /* A C name whose definition was not found may be an alias, and then the lines are its own. */
    bool may_be_alias = called && !called->site.calls->file && facts->twins->site.calls->file &&
                        !symbol_name_is_mangled(called->symbol);
    return may_be_alias ? NULL : called;
}

void stack_links_prepare(struct stack_links *links, const struct stack *stack)
{
    const struct call_twin *twin = NULL;
    for (size_t i = stack->count; !stack->is_linked && i-- > 1;) {
        const struct frame *caller = &stack->frames[i];
        const struct call_target *call = call_of(caller, twin);
        const struct link *link = link_between(links, call, caller->site, caller[-1].site);
        twin = twin_called(links, caller, call, link);
    }
}

/* The frames that go before one machine frame. */
struct insertion {
    size_t before;
    const struct link *link;
};

static void insert(struct stack *stack, const struct insertion *insertions, size_t added)
{
    size_t count = stack->count + added;
    stack_reserve(stack, count);
    /* In place, and so from the outermost on. */
    for (size_t from = stack->count, to = count; to > from;) {
        struct frame caller = stack->frames[--to] = stack->frames[--from];
        if (insertions->before != from)
            continue;
        const struct link *link = insertions++->link;
        for (size_t i = 0; i < link->jump_count; i++)
            stack->frames[--to] = (struct frame){&link->jumps[i]->site, caller.index,
                                                 .trust = caller.trust, .is_tail_call = true};
    }
    stack->count = count;
}

void stack_links_apply(struct stack_links *links, struct stack *stack, size_t *room)
{
    if (stack->is_linked)
        return;
    stack->is_linked = true;
    AUTO_FREE struct insertion *insertions = NULL;
    size_t count = 0, capacity = 0, added = 0;
    struct call_twin *twin = NULL;
    for (size_t i = stack->count; i-- > 1;) {
        struct frame *caller = &stack->frames[i], *callee = caller - 1;
        const struct call_target *call = call_of(caller, twin);
        const struct link *link = link_between(links, call, caller->site, callee->site);
        if ((twin = twin_called(links, caller, call, link)))
            callee->site = site_with_calls(&twin->site, callee->site, twin->site);
        if (link && link->renamed)
            callee->site = link->renamed;
        if (link && (link->is_gap || added + link->jump_count > *room)) {
            caller->follows_gap = true;
        } else if (link && link->jump_count) {
            insertions = alloc_grow(insertions, &capacity, count + 1, sizeof *insertions);
            insertions[count++] = (struct insertion){i, link};
            added += link->jump_count;
        }
    }
    if (insertions)
        insert(stack, insertions, added);
    *room -= added;
}

void stack_links_deinit(struct stack_links *links)
{
    address_table_deinit(&links->links);
}
