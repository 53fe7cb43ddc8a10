/* A function that stays as it is written, and of which its callers know nothing. */
#pragma once

#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif
