/* The memory server: the hook's side of protocol/messages.h. */
#pragma once

#include "runtime-hook/crash/incident.h"

enum server_outcome {
    SERVER_REPORTED, /* the backtracer said that the report is out */
    SERVER_HUNG_UP,  /* it went away without saying so */
    SERVER_TIMED_OUT,
};

void server_greet(int socket, struct incident *incident);

/* Answers the backtracer on `socket` until it is done, gone or late. */
enum server_outcome server_run(int socket, struct incident *incident);
