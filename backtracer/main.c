/* inquest-backtracer: the program that the hook starts when its process crashes. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "backtracer/base/expendable.h"
#include "backtracer/base/guard.h"
#include "backtracer/job/hook_job.h"
#include "protocol/messages.h"
#include "protocol/version.h"

enum {
    EXIT_USAGE = 2
};

static const char explanation[] =
    "inquest-backtracer " INQUEST_VERSION " is not meant to be run by hand.\n"
    "\n"
    "When a program crashes, the hook (libinquest.so) starts it with the address of the\n"
    "crash context as its argument, and serves it the program's memory on descriptor 4.\n"
    "\n"
    "To get crash reports from a program: inquest run PROGRAM [ARG...]\n";

static bool has_server(void)
{
    int type = 0;
    socklen_t size = sizeof type;
    return getsockopt(WIRE_SERVER_FD, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
           type == SOCK_SEQPACKET;
}

static bool parse_address(const char *text, uint64_t *address)
{
    char *end;
    *address = strtoull(text, &end, 16);
    return *text && !*end;
}

/* Otherwise a file that we open could become the stderr that we fall back on. */
static void plug_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH) < 0)
            return;
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("inquest-backtracer " INQUEST_VERSION) < 0;
    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        return fputs(explanation, stdout) < 0;
    uint64_t context_address;
    if (argc != 2 || !parse_address(argv[1], &context_address) || !has_server()) {
        fputs(explanation, stderr);
        return EXIT_USAGE;
    }
    hook_job_reset_signals();
    plug_standard_descriptors();
    become_expendable();

    AUTO_BUFFER struct buffer problem = {0};
    CLEANUP(hook_target_deinit) struct hook_target hook;
    enum hook_greeting greeting = hook_target_init(&hook, WIRE_SERVER_FD, &problem);
    if (greeting == HOOK_UNDERSTOOD && hook.context_address != context_address) {
        buffer_format(&problem, "the hello puts the crash context at %" PRIx64 ", not at %s",
                      hook.context_address, argv[1]);
        greeting = HOOK_MISMATCHED;
    }
    if (greeting != HOOK_UNDERSTOOD) {
        fprintf(stderr, "inquest-backtracer: %s\n", problem.bytes);
        return greeting == HOOK_MISMATCHED ? WIRE_EXIT_MISMATCH : EXIT_FAILURE;
    }
    if (hook_job_run(&hook))
        return EXIT_SUCCESS;
    return guard_last_failure() == GUARD_OUT_OF_MEMORY ? WIRE_EXIT_OUT_OF_MEMORY : EXIT_FAILURE;
}
