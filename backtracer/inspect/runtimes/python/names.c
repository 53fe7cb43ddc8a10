#include "backtracer/inspect/runtimes/python/names.h"

#include <inttypes.h>

#include "backtracer/inspect/runtimes/python/dicts.h"
#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t),
    TASK_SIZE_MAX = 512,
    THREADS_PER_STEP = 64,
};

size_t python_thread_with_id(struct python *python, uint64_t id)
{
    const struct snapshot *snapshot = python->reading->inspection->snapshot;
    python_spend(python, snapshot->selected_count / THREADS_PER_STEP);
    for (size_t i = 0; i < snapshot->selected_count; i++) {
        uint64_t pointer = snapshot->selected[i].thread->thread_pointer;
        struct span record = tls_control_block(pointer);
        if (pointer && id - record.address < record.size)
            return i;
    }
    return SIZE_MAX;
}

void python_name_threads(struct python *python, uint64_t interpreter)
{
    struct report *report = python->reading->inspection->report;
    struct python_items active =
        python_items_of(python, python_global(python, interpreter, "threading", "_active"));
    for (uint64_t i = 0; i < active.count && python_spend(python, 1); i++) {
        uint64_t id = python_integer(python, python_item_key(python, active, i));
        size_t thread = python_thread_with_id(python, id);
        if (thread == SIZE_MAX)
            continue;
        uint64_t name = python_attribute(python, python_item_value(python, active, i), "_name");
        report->threads[thread]->script_name = python_string(python, name);
    }
}

static void name_if_running(struct python *python, uint64_t coroutine, uint64_t name)
{
    const struct python_layout *layout = &python->layout;
    if (!python_is(python, coroutine, PYTHON_COROUTINE))
        return;
    uint64_t frame = layout->minor < 11 ? python_word(python, coroutine, layout->coroutine_frame)
                                        : coroutine + layout->coroutine_frame;
    struct report_thread *thread = address_table_get(&python->coroutines, frame);
    if (!thread)
        return;
    /* From 3.12, a default name is kept as its number until something asks for it. */
    uint64_t number = python_integer(python, name);
    struct arena *arena = &python->reading->inspection->report->arena;
    thread->task =
        number ? arena_format(arena, "Task-%" PRIu64, number) : python_string(python, name);
}

/* No header has the structure of a task. Its coroutine, name and context are always neighbours. */
void python_name_task(struct python *python, uint64_t task)
{
    uint64_t type = python_word(python, task, python->layout.object_type);
    uint64_t size = python_word(python, type, python->layout.type_size);
    size = MIN(size, (uint64_t)TASK_SIZE_MAX);
    for (uint64_t at = 0; at + UINT64_C(3) * WORD <= size; at += WORD) {
        uint64_t coroutine = python_word(python, task + at, 0);
        if (python_is(python, coroutine, PYTHON_COROUTINE) &&
            python_is(python, python_word(python, task + at + WORD, WORD), PYTHON_CONTEXT)) {
            name_if_running(python, coroutine, python_word(python, task + at, WORD));
            return;
        }
    }
    /* It may be the class that is written in Python. */
    name_if_running(python, python_attribute(python, task, "_coro"),
                    python_attribute(python, task, "_name"));
}

void python_name_tasks(struct python *python, uint64_t interpreter)
{
    struct python_items tasks = python_items_of(
        python, python_global(python, interpreter, "asyncio.tasks", "_current_tasks"));
    for (uint64_t i = 0; i < tasks.count && python_spend(python, 1); i++)
        python_name_task(python, python_item_value(python, tasks, i));
}
