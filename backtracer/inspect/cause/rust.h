/* What the parts that read Rust's panics share. */
#pragma once

#include "backtracer/inspect/cause/evidence.h"

/* The size of the type, if this is a vtable: drop, size, alignment and a first method. */
bool rust_read_vtable(const struct evidence *evidence, uint64_t address, uint64_t *size);

/* The text of the String that these words are, or NULL if it has none. */
const char *rust_read_string(const struct evidence *evidence, const uint64_t words[3]);

/*
 * The message of the panic that could not unwind further, if that is why the thread panics now.
 * `handler` is the frame that made the present payload.
 */
const char *rust_find_unwinding_message(const struct evidence *evidence, size_t handler);
