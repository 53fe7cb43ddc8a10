#include "backtracer/report/report.h"

#include "backtracer/base/alloc.h"

const char *const report_kind_names[] = {"crash", "dump", "stall", "memory"};
const char *const access_names[] = {NULL, "read", "write", "execute"};
const char *const report_state_names[] = {NULL, "running", "sleeping", "stopped"};

void report_visit_stacks(struct report *report, void (*visit)(struct stack *stack, void *argument),
                         void *argument)
{
    visit(&report->cause.overflow.cycle, argument);
    visit(&report->cause.misuse.freed_again_at, argument);
    visit(&report->cause.misuse.freed_at, argument);
    visit(&report->cause.misuse.allocated_at, argument);
    for (size_t i = 0; i < report->thread_count; i++) {
        visit(&report->threads[i]->stack, argument);
        visit(&report->threads[i]->origin, argument);
    }
    for (size_t i = 0; i < report->journal_count; i++) {
        for (size_t entry = 0; entry < report->journals[i].entry_count; entry++)
            visit(&report->journals[i].entries[entry].stack, argument);
    }
    for (size_t i = 0; i < report->allocation_stack_count; i++)
        visit(report->allocation_stacks[i], argument);
}

static void free_frames(struct stack *stack, void *unused)
{
    (void)unused;
    free(stack->frames);
}

void report_deinit(struct report *report)
{
    report_visit_stacks(report, free_frames, NULL);
    for (size_t i = 0; i < report->image_count; i++)
        close_fd_at(&report->images[i]->fd);
    for (size_t i = 0; i < COUNT_OF(report->sites_by_address); i++)
        address_table_deinit(&report->sites_by_address[i]);
    free(report->threads);
    free(report->images);
    free(report->sites);
    free(report->allocation_stacks);
    notes_deinit(&report->notes);
    arena_deinit(&report->arena);
}

struct report_thread *report_add_thread(struct report *report, int32_t tid, const char *name)
{
    report->threads = alloc_grow(report->threads, &report->thread_capacity,
                                 report->thread_count + 1, sizeof *report->threads);
    struct report_thread *thread = arena_alloc(&report->arena, sizeof *thread);
    thread->tid = tid;
    thread->name = arena_string(&report->arena, name);
    report->threads[report->thread_count++] = thread;
    return thread;
}

struct report_image *report_add_image(struct report *report, const char *path)
{
    report->images = alloc_grow(report->images, &report->image_capacity, report->image_count + 1,
                                sizeof *report->images);
    struct report_image *image = arena_alloc(&report->arena, sizeof *image);
    image->path = arena_string(&report->arena, path);
    image->index = report->image_count;
    image->fd = -1;
    report->images[report->image_count++] = image;
    return image;
}

struct stack *report_add_allocation_stack(struct report *report)
{
    report->allocation_stacks =
        alloc_grow(report->allocation_stacks, &report->allocation_stack_capacity,
                   report->allocation_stack_count + 1, sizeof *report->allocation_stacks);
    struct stack *stack = arena_alloc(&report->arena, sizeof *stack);
    stack->is_linked = true; /* it is only part of a stack */
    report->allocation_stacks[report->allocation_stack_count++] = stack;
    return stack;
}

struct site *report_find_site(const struct report *report, uint64_t address, enum site_kind kind)
{
    return address_table_get(&report->sites_by_address[kind], address);
}

struct site *report_add_site(struct report *report, uint64_t address, enum site_kind kind)
{
    report->sites = alloc_grow(report->sites, &report->site_capacity, report->site_count + 1,
                               sizeof *report->sites);
    struct site *site = arena_alloc(&report->arena, sizeof *site);
    site->address = address;
    site->kind = kind;
    address_table_put(&report->sites_by_address[kind], address, site);
    report->sites[report->site_count++] = site;
    return site;
}
