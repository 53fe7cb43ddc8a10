/*
 * Plans the start of what registers, stacks and globals point to, and of what that points to in
 * turn, so that a debugger can follow an argument. Any word that could be a pointer counts.
 */
#include "backtracer/output/memory_files/plan.h"

#include "backtracer/base/address_table.h"
#include "backtracer/base/code_owner.h"

enum {
    BLOCK_SIZE = 128,
    REACH = 256,
    LOADER_REACH = 2048, /* its table of the libraries that have thread-locals */
    ROOTS_MAX = 256 << 10,
    LOADER_BYTES = 64 << 10,
    CRASHED_BYTES = 128 << 10,
    GLOBALS_BYTES = 64 << 10,
    OTHERS_BYTES = 128 << 10,
    DEPTH = 3,
};

struct search {
    struct plan *plan;
    struct address_table seen; /* blocks */
    struct spans found;        /* at the present depth */
    struct spans all;
    uint64_t left, reach;
};

static void follow(struct search *search, uint64_t pointer)
{
    struct plan *plan = search->plan;
    const struct mapping *mapping = memory_map_find(&plan->process->map, pointer);
    /* A shared mapping may be a device's, or hold another process's data. */
    if (!plan_may_keep(plan, mapping) || mapping->shared || (mapping->inode && !mapping->writable))
        return;
    uint64_t end = MIN(mapping->end, pointer + search->reach);
    for (uint64_t block = pointer - pointer % BLOCK_SIZE; block < end && search->left >= BLOCK_SIZE;
         block += BLOCK_SIZE) {
        bool is_kept =
            spans_hold(&plan->kept, block) && spans_hold(&plan->kept, block + BLOCK_SIZE - 1);
        if (is_kept || spans_hold(&plan->zeros, block) || address_table_get(&search->seen, block))
            continue;
        address_table_put(&search->seen, block, search);
        spans_add(&search->found, block, block + BLOCK_SIZE);
        spans_add(&search->all, block, block + BLOCK_SIZE);
        search->left -= BLOCK_SIZE;
    }
}

static void scan(struct search *search, struct span span)
{
    struct plan *plan = search->plan;
    uint64_t word, end = span.address + MIN(span.size, ROOTS_MAX);
    if (deadline_passed(plan->deadline))
        return;
    for (uint64_t at = roundup(span.address, sizeof word); at < end && search->left >= BLOCK_SIZE;
         at += sizeof word) {
        /* What only excluded memory points to is none of ours either. */
        if (!spans_hold(&plan->excluded, at) &&
            page_cache_read_word(plan->process->memory, at, &word) && word)
            follow(search, word);
    }
}

static void scan_registers(struct search *search, const struct registers *registers)
{
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        if (registers_has(registers, i))
            follow(search, registers->values[i]);
    }
}

static void scan_globals(struct search *search, const struct image *image)
{
    for (size_t i = 0; image && i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            scan(search, (struct span){image->bias + segment->p_vaddr, segment->p_memsz});
    }
}

/* Spends what is left of this share on going deeper, and begins the next. */
static void next_share(struct search *search, uint64_t bytes)
{
    for (int depth = 1; depth < DEPTH; depth++) {
        CLEANUP(spans_deinit) struct spans roots = search->found;
        search->found = (struct spans){0};
        for (size_t i = 0; i < roots.count; i++)
            scan(search, roots.all[i]);
    }
    search->found.count = 0;
    search->left = bytes;
}

void plan_pointees(struct plan *plan)
{
    const struct excerpt *excerpt = plan->excerpt;
    struct search search = {plan, .left = LOADER_BYTES, .reach = LOADER_REACH};
    for (size_t i = 0; i < plan->process->image_count; i++) {
        if (code_owner_of_image(plan->process->images[i]->path) == OWNER_LOADER)
            scan_globals(&search, plan->process->images[i]);
    }
    search.found.count = 0;
    search.reach = REACH;

    next_share(&search, CRASHED_BYTES);
    scan_registers(&search, &excerpt->threads->registers);
    for (size_t i = 0; i < plan->crashed_stack_count; i++)
        scan(&search, plan->stacks.all[i]);

    next_share(&search, GLOBALS_BYTES);
    scan_globals(&search, process_program(plan->process));

    next_share(&search, OTHERS_BYTES);
    for (size_t i = 1; i < excerpt->thread_count; i++)
        scan_registers(&search, &excerpt->threads[i].registers);
    for (size_t i = plan->crashed_stack_count; i < plan->stacks.count; i++)
        scan(&search, plan->stacks.all[i]);
    next_share(&search, 0);

    for (size_t i = 0; i < search.all.count; i++)
        plan_keep(plan, search.all.all[i].address, search.all.all[i].size);
    spans_deinit(&search.found);
    spans_deinit(&search.all);
    address_table_deinit(&search.seen);
}
