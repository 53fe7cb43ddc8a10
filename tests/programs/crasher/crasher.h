/*
 * The crasher: `crasher STEP[=ARGUMENT]...`, as in `crasher with_workers=3 on_thread null_write`.
 *
 * A step is a function, and goes by that function's name. The last one is the kind of crash.
 * Those before it are modifiers: each sets something up and calls proceed(rest), so they compose.
 * A STEP in any file of this folder registers itself.
 *
 * Tests find a line by the comment at its end, which is an at sign and a name.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Keeps a function a frame of its own, under its own name. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline, used))
#endif

#define UNUSED __attribute__((unused))

/* Setting up must not fail silently, nor look like a crash. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition))

struct step {
    const char *name;
    void (*run)(char **rest, const char *argument);
    struct step *next;
};

/* The body sees `rest`, the steps after this one, and `argument`, which may be "". */
#define STEP(name)                                                                                 \
    OPAQUE void name(char **rest, const char *argument);                                           \
    __attribute__((constructor(101))) static void register_##name(void)                            \
    {                                                                                              \
        static struct step step = {#name, name};                                                   \
        register_step(&step);                                                                      \
    }                                                                                              \
    void name(UNUSED char **rest, UNUSED const char *argument)

void register_step(struct step *step);

/* Runs the first of `steps`, if there is one. */
void proceed(char **steps);

_Noreturn void give_up(const char *what);

/* Null, but the compiler cannot know. */
extern int *volatile nowhere;

/* Starts a named thread, and returns once that thread has called park() and is asleep. */
void start_parked_thread(const char *name, void *(*function)(void *), void *argument);
_Noreturn void park(void);
