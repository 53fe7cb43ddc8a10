/*
 * A vfork child has signal state of its own in the kernel, but shares our records of it with its
 * parent. So it must leave them alone.
 */
#pragma once

#include <stdbool.h>

/* Also true in a child of a raw clone or fork system call, which libc knows nothing of. */
bool vfork_is_child(void);
