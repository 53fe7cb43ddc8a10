/* Where a call or a jump goes, read from the bytes of a file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * For the call or jump that ends with the `size` bytes of `code`, at `end`. 0 unless it says. Code
 * cannot be read backwards for certain, so the result counts only if something starts there.
 */
uint64_t direct_call_target(const uint8_t *code, size_t size, uint64_t end);

/* For the function whose code is at `start`. 0 unless it does nothing but jump. */
uint64_t direct_jump_target(const uint8_t *code, size_t size, uint64_t start);
