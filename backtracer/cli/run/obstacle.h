/*
 * Why the dynamic linker would not load the hook into a program. It says nothing itself, and a
 * crash with no report is a bad time to find out.
 */
#pragma once

#include <stdbool.h>

/*
 * Complains if there is such a reason. `name` is looked up as execvp() does it, and a script
 * stands for its interpreter. What cannot be found or read gets the benefit of the doubt.
 */
void obstacle_warn(const char *name, bool suggests_supervise);

/* The same, for the allocation recorder, which a supervisor cannot stand in for. */
void obstacle_warn_of_recording(const char *name);

/* Why tracing would change what the program can do, or NULL. The caller frees it. */
char *obstacle_to_tracing(const char *name);

/* Whether its dynamic linker is musl's. `name` is taken in the same way. */
bool obstacle_is_musl(const char *name);
