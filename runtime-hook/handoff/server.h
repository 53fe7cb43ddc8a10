/* The memory server: the hook's side of protocol/messages.h. */
#pragma once

#include "runtime-hook/report/report.h"

void server_greet(int socket, struct report *report);

/* Serves the backtracer on `socket`. True once it is done; false if it is gone or late. */
bool server_run(int socket, struct report *report);
