/* sigaction() and its older relatives: they keep signals/dispatch.h in place, and out of sight. */
#pragma once

#include <stdbool.h>

/* False if another library would make our handlers harmful. */
bool dispositions_init(void);
