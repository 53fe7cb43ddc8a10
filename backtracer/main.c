/* inquest-backtracer: the program that the hook starts when its process crashes. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/expendable.h"
#include "backtracer/base/guard.h"
#include "backtracer/reporter.h"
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
    int socket = hook_target_inherited_socket();
    if (argc != 2 || !parse_address(argv[1], &context_address) || socket < 0) {
        fputs(explanation, stderr);
        return EXIT_USAGE;
    }
    reporter_reset_signals();
    plug_standard_descriptors();
    become_expendable();

    AUTO_BUFFER struct buffer problem = {0};
    CLEANUP(hook_target_deinit) struct hook_target hook;
    enum hook_greeting greeting = hook_target_init(&hook, socket, &context_address, &problem);
    if (greeting != HOOK_UNDERSTOOD) {
        fprintf(stderr, "inquest-backtracer: %s\n", problem.bytes);
        return greeting == HOOK_MISMATCHED ? HOOK_EXIT_MISMATCH : EXIT_FAILURE;
    }
    if (reporter_serve(&hook))
        return EXIT_SUCCESS;
    return guard_last_failure() == GUARD_OUT_OF_MEMORY ? HOOK_EXIT_OUT_OF_MEMORY : EXIT_FAILURE;
}
