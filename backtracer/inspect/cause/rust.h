/* What the parts that read Rust's panics share. */
#pragma once

#include "backtracer/inspect/cause/evidence.h"

/* The text of the String that these words are, or NULL if it has none. */
const char *rust_read_string(const struct evidence *evidence, const uint64_t words[3]);

/*
 * The message of the panic that could not unwind further, if that is why the thread panics now.
 * `known_vtable` is that of the present payload.
 */
const char *rust_find_unwinding_message(const struct evidence *evidence, uint64_t known_vtable);
