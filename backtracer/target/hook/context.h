/* From the structures that a hook sends to the terms of any target. */
#pragma once

#include "backtracer/target/hook/hook_target.h"
#include "protocol/crash_context.h"

void context_read(struct hook_target *hook, const struct crash_context *context);
void context_read_thread(struct thread *thread, const struct wire_thread *wire);
