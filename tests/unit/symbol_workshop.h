/* A scratch directory in which the tests of the symbols stage build their files. */
#pragma once

#include <stdio.h>

#include "backtracer/base/alloc.h"
#include "tests/unit/unit.h"

static char workshop[] = "/tmp/inquest-symbols-XXXXXX";

/* Runs a command in the workshop. $ROOT is the source tree. */
static inline void shell(const char *command)
{
    if (system(command) != 0)
        fail_msg("this failed: %s", command);
}

static inline int enter_workshop(__attribute__((unused)) void **state)
{
    AUTO_FREE char *root = alloc_check(getcwd(NULL, 0));
    return setenv("ROOT", root, 1) || !mkdtemp(workshop) || chdir(workshop);
}

static inline int remove_workshop(__attribute__((unused)) void **state)
{
    AUTO_FREE char *command = alloc_format("rm -r %s", workshop);
    return chdir("/") || system(command);
}
