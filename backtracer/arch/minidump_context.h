/* A thread's registers as a minidump has them, in the layouts that Breakpad writes. */
#pragma once

#include "backtracer/arch/vectors.h"
#include "backtracer/base/buffer.h"

extern const uint16_t minidump_processor;

/* Appends the context. `vectors` may be NULL. */
void minidump_context_add(struct buffer *into, const struct registers *registers,
                          const struct vector_registers *vectors);
