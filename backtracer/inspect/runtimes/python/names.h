/* What `threading` calls each thread, and `asyncio` the task that it is running. */
#pragma once

#include "backtracer/inspect/runtimes/python/objects.h"

/* The index of the selected thread that has this pthread_t, or SIZE_MAX. */
size_t python_thread_with_id(struct python *python, uint64_t id);

void python_name_threads(struct python *python, uint64_t interpreter);

/* These go by `coroutines`, so the frames must have been read. */
void python_name_task(struct python *python, uint64_t task);
void python_name_tasks(struct python *python, uint64_t interpreter);
