/*
 * A fiber's control frames. They come in runs: each call of the VM from C (rb_vm_exec) runs some,
 * and the outermost of those is flagged. A C method belongs to the run of the code that called it.
 */
#pragma once

#include "backtracer/inspect/runtimes/ruby/code.h"

struct ruby_frame {
    const struct ruby_code *code; /* NULL for a C method */
    const char *name;
    uint64_t pc;
    size_t run; /* from 0, which is the innermost */
    bool ends_run, is_rescue;
    bool is_running; /* it has called nothing that has a control frame */
};

/* Innermost first. Zeroed, it is empty. */
struct ruby_stack {
    struct ruby_frame *frames;
    size_t count, capacity;
    size_t run_count;
    bool is_cut;
};

void ruby_stack_deinit(struct ruby_stack *stack);

/* Whether `ec` is the execution context that some thread is running. */
bool ruby_is_context(const struct ruby *ruby, uint64_t ec);

/* `ec` must have passed that test. */
void ruby_stack_read(struct ruby *ruby, uint64_t ec, struct ruby_stack *stack);
