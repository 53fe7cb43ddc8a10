/* The prompt's commands for variables. A thread's are read when they are first asked for. */
#pragma once

#include "backtracer/prompt/commands.h"

/* Does nothing the second time. False, with the reason in the reply, if none can be read. */
bool values_load(struct session *session, size_t thread);

void values_locals(struct session *session);
void values_print(struct session *session);
