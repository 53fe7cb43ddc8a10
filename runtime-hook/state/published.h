/* What a tracer reads, and the crash context copies. See protocol/published.h. */
#pragma once

#include "protocol/published.h"

extern struct wire_published published;

/* The API maps its records at their first use, and they then stay. */
#define PUBLISHED_POINTER(field) ((_Atomic(void *) *)&published.field)
