/*
 * Each fault is a function, which the program's argument picks. Its first argument is a sound
 * object whose pointers are null, its second is null, and its third is 1.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-declarations"
#ifndef __cplusplus
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#endif

/* Hides from the compiler what a value is, and that it is not used. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value) : : "memory")

struct fault {
    const char *name;
    long (*function)(void *, void *, long);
};

extern const struct fault __start_faults[], __stop_faults[]; /* NOLINT: the linker's names */

#define FAULT(name, ...)                                                                           \
    __attribute__((noinline)) static long name(__VA_ARGS__);                                       \
    __attribute__((used, section("faults"))) static const struct fault name##_entry = {            \
        #name, (long (*)(void *, void *, long))(void (*)(void))name};                              \
    static long name(__VA_ARGS__)

static inline int run_fault(const char *name, void *sound)
{
    for (const struct fault *fault = __start_faults; fault < __stop_faults; fault++) {
        if (strcmp(fault->name, name) == 0)
            return fault->function(sound, NULL, 1) == 1;
    }
    return 2;
}
