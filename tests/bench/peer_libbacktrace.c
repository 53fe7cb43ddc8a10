/*
 * gcc's libbacktrace. Preloaded, it prints the stack on SIGSEGV. As a program, it looks addresses
 * up in another: peer_libbacktrace FILE ADDRESS...
 */
#include <backtrace.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

extern const char program_start[] __asm__("__ehdr_start");

static struct backtrace_state *state;

static void ignore_error(void *data, const char *message, int number)
{
    (void)data;
    (void)message;
    (void)number;
}

static int print_frame(void *data, uintptr_t pc, const char *file, int line, const char *function)
{
    (void)data;
    printf("%#zx %s at %s:%d\n", pc, function ? function : "??", file ? file : "??", line);
    return 0;
}

static void on_fault(int number)
{
    (void)number;
    backtrace_full(state, 0, print_frame, ignore_error, NULL);
    fflush(stdout);
}

static __attribute__((constructor)) void install(void)
{
    state = backtrace_create_state(NULL, 0, ignore_error, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_RESETHAND}, NULL);
}

/* libbacktrace takes FILE for the running program, and so places it where we are loaded. */
int main(int argc, char **argv)
{
    state = backtrace_create_state(argv[1], 0, ignore_error, NULL);
    for (int i = 2; i < argc; i++)
        backtrace_pcinfo(state, (uintptr_t)program_start + strtoul(argv[i], NULL, 16), print_frame,
                         ignore_error, NULL);
    return EXIT_SUCCESS;
}
