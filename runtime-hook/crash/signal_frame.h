/*
 * A program's SIGSEGV handler without SA_ONSTACK needs room on the thread's stack. After an
 * overflow there is none, and the kernel kills with no handler run. So we take the signal on the
 * alternate stack, and then move the kernel's frame to where the kernel would have put it:
 * runtimes such as the JVM depend on which stack their handler is on.
 */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <ucontext.h>

/*
 * For arch_enter_moving(), whose stack pointer was `frame` on entry. Returns how far the frame has
 * moved, or -1 if there was no room and the signal has been dealt with.
 */
intptr_t signal_frame_move(int number, siginfo_t *info, ucontext_t *context, uintptr_t frame);
