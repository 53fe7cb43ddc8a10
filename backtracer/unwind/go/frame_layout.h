/* How Go's compiler and its runtime's assembly lay out frames. Each CPU has a file of its own. */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/target/go/scheduler.h"

/* What asmcgocall keeps on the stack that it runs C on. */
struct go_c_call {
    uint64_t goroutine; /* 0 if it was on that stack already */
    uint64_t place;     /* its former sp, which in a goroutine's stack counts down from the top */
};

/* From a frame to its caller, given the sp that the table's frame size counts from. */
bool go_layout_leave(const struct go_code *code, const struct registers *frame, uint64_t sp,
                     struct registers *caller);

/* That sp, by the frame pointer of a function that has moved sp. 0 if it has none. */
uint64_t go_layout_sp_by_frame_pointer(const struct go_code *code, const struct registers *frame);

/* Takes away what a signal handler pushed to make `interrupted` seem to have made a call. */
void go_layout_undo_injection(struct page_cache *memory, struct registers *interrupted);

/* Sets the link register, where there is one. */
void go_layout_set_link(struct registers *registers, uint64_t link);

bool go_layout_read_c_call(const struct go_code *code, uint64_t sp, struct go_c_call *call);

/* From sp to the slot of a callee's first argument. */
extern const uint64_t go_layout_first_argument;
