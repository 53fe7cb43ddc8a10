/* Where a call goes, read from the bytes of a file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For the instruction that ends with the `size` bytes of `code`, at `end`. 0 unless it says. */
uint64_t direct_call_target(const uint8_t *code, size_t size, uint64_t end);
