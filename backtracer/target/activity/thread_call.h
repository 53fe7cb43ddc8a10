/*
 * The system call that a thread of a live target was asleep in before we came. Our stop has ended
 * that call, and an earlier dump may have left restart_syscall(2) in its place.
 */
#pragma once

#include "backtracer/arch/system_call.h"
#include "backtracer/target/activity/task_files.h"

/*
 * False if it was in none. `innermost` are the registers of its first frame that is not the hook's,
 * which differ from the thread's while the hook carries on a call for it.
 */
bool thread_call_find(const struct task_files *files, struct page_cache *memory,
                      const struct thread *thread, const struct registers *innermost,
                      struct interrupted_call *found);
