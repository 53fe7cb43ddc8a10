/*
 * A handler: a disposable process that makes one client's report, and believes nothing that the
 * client says. The client chooses how its report looks. Where files are looked for, and how much
 * time and memory that may take, is the daemon's choice.
 */
#pragma once

#include <sys/types.h>

#include "protocol/options.h"

_Noreturn void daemon_handler_run(int client, const struct options *options, pid_t daemon);
