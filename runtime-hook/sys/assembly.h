/* For the functions that the arch_*.c files write in assembly. */
#pragma once

#include <stdint.h>
#include <ucontext.h>

#define LABEL(name) ".globl " name "\n.hidden " name "\n" name ":\n"
#define BEGIN(name) ".type " name ",STT_FUNC\n" LABEL(name)
#define END(name) ".size " name ", .-" name "\n"

#ifdef __aarch64__
/* A call may come through a register. This is `bti c`, which an older CPU takes for a nop. */
#define LANDING_PAD "    hint #34\n"

/* One of those that follow the registers in a signal frame, or NULL. */
void *arch_find_record(const mcontext_t *machine, uint32_t magic);
#endif
