/* Decides what becomes of a signal that has reached one of our entries. */
#pragma once

#include "runtime-hook/signals/arch.h"

/* `has_handler` is whether the program has one. */
struct tail_call dispatch_arrive(const struct arrival *arrival, bool has_handler);
