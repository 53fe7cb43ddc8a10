/* Finds the variables through which generated code is published, exported or not. */
#pragma once

#include "backtracer/target/process.h"

/*
 * Sets each address that the symbol tables of the image's file give, and zeroes the rest. Memory is
 * not asked: the exports of a program as large as Node take seconds to read from there.
 */
void variables_find(struct process *process, struct image *image, const char *const *names,
                    uint64_t *addresses, size_t count);
