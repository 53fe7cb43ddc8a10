/* Tells, without the loader's lock, when a library may have been unloaded. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define UNLOADING_STEP (UINT64_C(1) << 32)

/*
 * It grows by a step for each dlclose() that has returned. Below that it counts those which have
 * not, since another thread may load a library in the old one's place before they do.
 */
extern _Atomic uint64_t unloading_count;
