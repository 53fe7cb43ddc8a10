/* A target reached through the hook's memory server: our side of protocol/messages.h. */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/target/target.h"
#include "protocol/messages.h"

struct hook_target {
    struct target target;
    int socket;
    int output; /* where the hook wants the report, or -1 */
    uint64_t context_address;
    struct deadline deadline; /* for each answer */
    bool lost;                /* the server went away or fell silent: everything fails */
};

enum hook_greeting {
    HOOK_UNDERSTOOD,
    HOOK_ABSENT,
    HOOK_MISMATCHED
};

/* Reads the hello and the crash context. On failure, `problem` says what was wrong. */
enum hook_greeting hook_target_init(struct hook_target *hook, int socket, struct buffer *problem);
void hook_target_deinit(struct hook_target *hook);

/* Each returns a descriptor or -errno. A pause stops the deadline, and gives the terminal. */
int hook_target_open_sink(struct hook_target *hook, enum wire_sink sink);
int hook_target_pause(struct hook_target *hook);

/* Has the process write up to WIRE_PATH_MAX bytes to its stdout or stderr. Returns 0 or an errno.
 */
int hook_target_write(struct hook_target *hook, int stream, const char *bytes, size_t size);

/* Tells the hook that the report is out. The process is about to die. */
void hook_target_finish(struct hook_target *hook);
