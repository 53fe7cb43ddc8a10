/* The messages between a requester and a hook's backtracer, in either direction. */
#pragma once

#include <stddef.h>

#include "backtracer/base/deadline.h"

/* Sends at least one record of that type, and as many as it takes. */
bool records_send(int connection, char type, const char *bytes, size_t size,
                  struct deadline deadline);
