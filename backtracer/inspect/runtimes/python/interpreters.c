#include "backtracer/inspect/runtimes/python/interpreters.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/runtimes/python/names.h"
#include "backtracer/inspect/runtimes/python/pairing.h"
#include "backtracer/unwind/memory_cfi.h"

enum {
    STEPS_MAX = 4 << 20
};

/* A thread has a chain for each interpreter that it is in, and their frames may alternate. */
static void merge_into(struct python_chain *all, const struct python_chain *chain)
{
    size_t old = all->count, added = chain->count;
    all->count += added;
    all->frames = alloc_grow(all->frames, &all->capacity, all->count, sizeof *all->frames);
    for (size_t to = all->count; added;) {
        bool is_older =
            old && all->frames[old - 1].script.machine > chain->frames[added - 1].script.machine;
        all->frames[--to] = is_older ? all->frames[--old] : chain->frames[--added];
    }
}

/* A state may run on another thread than the one that it names, so the stacks have the say. */
static size_t find_runner(struct python *python, struct python_chain *chain, size_t named,
                          bool is_main)
{
    const struct snapshot *snapshot = python->reading->inspection->snapshot;
    if (!chain->count || (named != SIZE_MAX && python_pair(python, chain, named)))
        return named;
    for (size_t i = 0; i < snapshot->selected_count && python_spend(python, 1); i++)
        if ((!is_main || !snapshot->selected[i].thread->thread_pointer) && i != named &&
            python_pair(python, chain, i))
            return i;
    return is_main ? named : SIZE_MAX;
}

static uint64_t gil_holder(const struct python *python, uint64_t interpreter)
{
    const struct python_layout *layout = &python->layout;
    uint64_t gil = layout->minor < 12 ? python->runtime + layout->gil
                                      : python_word(python, interpreter, layout->gil);
    /* While its mutex is taken, it may be locked and still name the previous holder. */
    if (python_field(python, gil, layout->gil_locked, sizeof(uint32_t)) != 1 ||
        python_word(python, gil, layout->gil_mutex))
        return 0;
    return python_word(python, gil, layout->gil_holder);
}

/* `chains` has one for each of the report's threads. */
static void read_state(struct python *python, uint64_t state, bool is_main, bool has_gil,
                       struct python_chain *chains)
{
    CLEANUP(python_chain_deinit) struct python_chain chain = {0};
    python_chain_read(python, state, &chain);
    uint64_t id = python_word(python, state, python->layout.thread_id);
    size_t index = find_runner(python, &chain, python_thread_with_id(python, id), is_main);
    if (index == SIZE_MAX)
        return;

    struct report_thread *thread = python->reading->inspection->report->threads[index];
    thread->holds_interpreter_lock |= has_gil;
    chains[index].is_partial |= chain.is_partial;
    if (chain.count)
        merge_into(&chains[index], &chain);
    for (size_t i = 0; i < chain.count; i++)
        if (chain.frames[i].is_coroutine)
            address_table_put(&python->coroutines, chain.frames[i].address, thread);
    if (python->layout.thread_task)
        python_name_task(python, python_word(python, state, python->layout.thread_task));
}

static bool is_new(struct address_table *seen, uint64_t address)
{
    if (!address || address_table_get(seen, address))
        return false;
    address_table_put(seen, address, seen);
    return true;
}

static void read_all(struct python *python, struct python_chain *chains)
{
    const struct python_layout *layout = &python->layout;
    CLEANUP(address_table_deinit) struct address_table seen = {0};
    uint64_t interpreter = python_word(python, python->runtime, layout->interpreters);
    while (is_new(&seen, interpreter) && python_spend(python, 1)) {
        uint64_t next = python_word(python, interpreter, layout->interpreter_next);
        bool is_main = !next; /* the newest comes first */
        uint64_t holder = gil_holder(python, interpreter);
        size_t coroutines = python->coroutines.count;
        for (uint64_t state = python_word(python, interpreter, layout->interpreter_threads);
             !python->reading->wants_only_names && is_new(&seen, state) && python_spend(python, 1);
             state = python_word(python, state, layout->thread_next))
            read_state(python, state, is_main, state == holder, chains);
        if (python->coroutines.count > coroutines && !layout->thread_task)
            python_name_tasks(python, interpreter);
        if (is_main)
            python_name_threads(python, interpreter);
        interpreter = next;
    }
}

static void free_tables(struct python **owner)
{
    struct python *python = *owner;
    address_table_deinit(&python->codes);
    address_table_deinit(&python->coroutines);
    address_table_deinit(&python->function_starts);
    arena_deinit(&python->scratch);
    if (python->cfi)
        memory_cfi_destroy(python->cfi);
}

void python_read_interpreters(struct python *python)
{
    CLEANUP(free_tables) struct python *owner = python;
    size_t count = python->reading->inspection->snapshot->selected_count;
    struct python_chain *chains = arena_alloc(&owner->scratch, count * sizeof *chains);
    python->steps_left = STEPS_MAX;
    read_all(python, chains);
    for (size_t thread = 0; thread < count; thread++) {
        struct python_chain *chain = &chains[thread];
        for (size_t i = 0; i < chain->count; i++)
            if (!script_add_frame(python->reading, thread, chain->frames[i].script))
                break;
        if (chain->is_partial)
            script_note_partial(python->reading, thread, "Python's were changing, or are damaged");
        else if (!python->steps_left && !chain->count)
            script_note_partial(python->reading, thread, "there was no time to read Python's");
        python_chain_deinit(chain);
    }
}
