/* Sends the records of protocol/dump_request.h to whoever ran `inquest dump`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backtracer/base/deadline.h"
#include "protocol/dump_request.h"

/* Any amount, in as many records as it takes. False if the requester is gone or too slow. */
bool requester_send(int socket, enum dump_record type, const char *bytes, size_t size,
                    struct deadline deadline);
