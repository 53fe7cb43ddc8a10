/* Healthy programs that cross the hook's path in odd ways. Each prints "survived" at its end. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = 4096
};

static sigjmp_buf escape;
static char *volatile guarded;

static void install(int number, void (*handler)(int), int also_blocked)
{
    struct sigaction action = {.sa_handler = handler};
    if (also_blocked)
        sigaddset(&action.sa_mask, also_blocked);
    else
        sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

static void send_urgent(int number)
{
    (void)number;
    raise(SIGURG);
}

static void ignored_signal_in_handler(void)
{
    install(SIGALRM, send_urgent, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200000}}, NULL);
    pause();
}

static void escape_once_then_repair(int number)
{
    static int faults;
    (void)number;
    if (!faults++)
        siglongjmp(escape, 1);
    mprotect(guarded, PAGE, PROT_READ | PROT_WRITE);
}

static void touch_guarded(int number)
{
    *guarded = (char)number;
}

static void repaired_fault_in_handler(void)
{
    guarded = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    install(SIGSEGV, escape_once_then_repair, SIGALRM);
    install(SIGALRM, touch_guarded, SIGALRM);
    if (!sigsetjmp(escape, 1))
        touch_guarded(0);
    raise(SIGALRM);
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

/* Run with dump-signal=USR2. */
static void ids_change_after_child_crash(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, rest, NULL);
    raise(SIGUSR2);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child)
        __builtin_trap(); /* NOLINT(clang-analyzer-unix.Vfork) */
    waitpid(child, NULL, 0);
    if (setuid(getuid()) != 0)
        _exit(1);
}

/* It then needs the hook to find libc, which the libraries that it was started with come before. */
static void deep_binding(void)
{
    if (!dlopen("libm.so.6", RTLD_NOW | RTLD_DEEPBIND))
        _exit(1);
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    if (strcmp(scenario, "ignored_signal_in_handler") == 0)
        ignored_signal_in_handler();
    else if (strcmp(scenario, "repaired_fault_in_handler") == 0)
        repaired_fault_in_handler();
    else if (strcmp(scenario, "ids_change_after_child_crash") == 0)
        ids_change_after_child_crash();
    else if (strcmp(scenario, "deep_binding") == 0)
        deep_binding();
    else
        return 2;
    puts("survived");
    return 0;
}
