/* Gives every thread an alternate signal stack, by standing in for thread creation. */
#pragma once

/* Covers the calling thread, and every thread that is created from now on. */
void threads_init(void);
