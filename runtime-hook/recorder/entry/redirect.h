/*
 * Sends the calls of a function to its stand-in, though the recorder does not export its name. So
 * a program that probes for mallocx or mi_malloc finds what it would have found without us.
 * For start-up only.
 */
#pragma once

#include "runtime-hook/recorder/base/exports.h"
#include "runtime-hook/recorder/entry/entry_point.h"

/* From now on the loader gives the stand-in, for dlsym and for whatever it has yet to bind. */
bool redirect_lookups(const struct entry_point *entry, const struct definition *real);

/*
 * Changes what the loader has bound already, for each row that has a real function. An allocator's
 * own calls are bound to the real ones, so that they are not recorded a second time.
 */
bool redirect_references(const struct entry_point *entries);
