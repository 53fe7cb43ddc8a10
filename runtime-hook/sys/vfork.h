/*
 * A vfork child has signal state of its own in the kernel, but shares our records of it with its
 * parent. So it must leave them alone.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/*
 * Spares a frequent caller the system call below, in a process that has asked libc for no such
 * child. It is never cleared, since a handler may run between the request and the child.
 */
extern atomic_bool vfork_is_possible;

/* Also true in a child of a raw clone or fork system call, which libc knows nothing of. */
bool vfork_is_child(void);
