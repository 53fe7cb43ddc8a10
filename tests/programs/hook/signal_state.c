/*
 * `signal_state SCENARIO` changes its signal state and prints what it reads back at each step.
 * The output has no addresses, so that two runs can be compared.
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static char *self;
static char own_stack[64 * 1024];
static sigjmp_buf escape;

static unsigned long bits(const sigset_t *set)
{
    unsigned long word;
    memcpy(&word, set, sizeof word);
    return word;
}

static void show(const char *label);

static void showing_handler(int number)
{
    show(sigabbrev_np(number));
}

static void jumping_handler(int number)
{
    siglongjmp(escape, number);
}

static const char *name_of(sighandler_t handler)
{
    const struct {
        sighandler_t handler;
        const char *name;
    } known[] = {{SIG_DFL, "default"}, {SIG_IGN, "ignore"},          {SIG_HOLD, "hold"},
                 {SIG_ERR, "error"},   {showing_handler, "showing"}, {jumping_handler, "jumping"}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (known[i].handler == handler)
            return known[i].name;
    }
    return "foreign";
}

static void show(const char *label)
{
    sigset_t mask, pending;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigpending(&pending);
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("%s: mask %lx, pending %lx, stack %d %zu %x\n", label, bits(&mask), bits(&pending),
           stack.ss_sp == own_stack, stack.ss_size, stack.ss_flags);
    for (int number = 1; number < SIGSYS + 1; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        if (action.sa_handler || action.sa_flags || bits(&action.sa_mask) || action.sa_restorer)
            printf("%s: %s %s, flags %x, mask %lx\n", label, sigabbrev_np(number),
                   name_of(action.sa_handler), action.sa_flags, bits(&action.sa_mask));
    }
}

#define TRY(call) (printf("%d from ", (int)(call)), show(#call))
#define TRY_HANDLER(call) (printf("%s from ", name_of(call)), show(#call))

/* 0 stands for every signal. */
static int change_mask(int how, int number)
{
    sigset_t set, previous = {0};
    sigfillset(&set);
    if (number) {
        sigemptyset(&set);
        sigaddset(&set, number);
    }
    int result = pthread_sigmask(how, &set, &previous);
    printf("was %lx\n", bits(&previous));
    return result;
}

static int install(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaddset(&action.sa_mask, SIGKILL);
    int result = sigaction(number, &action, &action);
    printf("was %s %x\n", name_of(action.sa_handler), action.sa_flags);
    return result;
}

static void set_a_bit_of_everything(void)
{
    install(SIGSEGV, showing_handler, SA_NODEFER);
    install(SIGBUS, SIG_IGN, 0);
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL);
    change_mask(SIG_BLOCK, 0);
}

static void by_sigaction(void)
{
    const unsigned flags[] = {0, SA_SIGINFO, SA_RESETHAND, SA_NODEFER | SA_RESTART,
                              SA_RESETHAND | SA_SIGINFO};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        TRY(install(SIGSEGV, showing_handler, flags[i]));
        TRY(raise(SIGSEGV));
        TRY(install(SIGSEGV, SIG_IGN, flags[i]));
        TRY(install(SIGSEGV, SIG_DFL, flags[i]));
    }
    TRY(install(SIGKILL, SIG_IGN, 0));
    TRY(install(-1, SIG_IGN, 0));
}

static void by_older_calls(void)
{
    sighandler_t (*const calls[])(int, sighandler_t) = {signal, sysv_signal, sigset};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        TRY_HANDLER(calls[i](SIGABRT, showing_handler));
        TRY(raise(SIGABRT));
        TRY_HANDLER(calls[i](SIGABRT, SIG_IGN));
        TRY_HANDLER(calls[i](SIGABRT, SIG_DFL));
        TRY_HANDLER(calls[i](SIGUSR1, showing_handler));
        TRY_HANDLER(calls[i](NSIG, SIG_DFL));
    }
    TRY_HANDLER(sigset(SIGFPE, SIG_HOLD));
    TRY_HANDLER(sigset(SIGFPE, SIG_HOLD));
    TRY_HANDLER(sigset(SIGFPE, showing_handler));
}

static void masks(void)
{
    TRY(change_mask(SIG_BLOCK, SIGSEGV));
    TRY(change_mask(SIG_BLOCK, 0));
    TRY(change_mask(SIG_UNBLOCK, SIGTERM));
    TRY(change_mask(SIG_UNBLOCK, SIGBUS));
    TRY(sigrelse(SIGFPE));
    TRY(sighold(SIGFPE));
    TRY(sigrelse(NSIG));
    TRY(change_mask(-1, 0));
    TRY(change_mask(SIG_SETMASK, SIGILL));
    TRY(change_mask(SIG_UNBLOCK, 0));
}

static void pending_signals(void)
{
    set_a_bit_of_everything();
    TRY(raise(SIGSEGV));
    TRY(change_mask(SIG_UNBLOCK, SIGSEGV));
    TRY(kill(getpid(), SIGFPE));
    TRY(install(SIGFPE, SIG_IGN, 0));
    TRY(change_mask(SIG_UNBLOCK, 0));
}

static void alternate_stacks(void)
{
    stack_t stack = {.ss_sp = own_stack, .ss_size = sizeof own_stack};
    install(SIGSEGV, showing_handler, SA_ONSTACK);
    TRY(raise(SIGSEGV));
    TRY(sigaltstack(&stack, NULL));
    TRY(raise(SIGSEGV));
    TRY(sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = 1}, NULL));
    TRY(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &stack));
    TRY(sigaltstack(&stack, NULL));
}

static void *show_thread(void *label)
{
    show(label);
    TRY(change_mask(SIG_UNBLOCK, SIGSEGV));
    return NULL;
}

static void in_thread(void)
{
    set_a_bit_of_everything();
    pthread_t thread;
    pthread_create(&thread, NULL, show_thread, (char[]){"thread"});
    TRY(pthread_join(thread, NULL));
}

static void after_fork(void)
{
    set_a_bit_of_everything();
    if (fork() == 0)
        show_thread((char[]){"child"});
    else
        TRY(wait(NULL) > 0);
}

static void after_vfork(void)
{
    set_a_bit_of_everything();
    if (vfork() == 0) {
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
        signal(SIGSEGV, jumping_handler);
        change_mask(SIG_SETMASK, SIGILL);
        execl(self, self, "nothing", NULL);
        _exit(1);
    }
    wait(NULL);
    TRY(raise(SIGSEGV));
    TRY(change_mask(SIG_UNBLOCK, 0));
}

static int change_mask_and_exit(void *unused)
{
    (void)unused;
    change_mask(SIG_SETMASK, SIGILL);
    _exit(0);
}

static void after_clone(void)
{
    static _Alignas(16) char stack[64 * 1024];
    set_a_bit_of_everything();
    clone(change_mask_and_exit, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    wait(NULL);
    TRY(change_mask(SIG_UNBLOCK, 0));
}

static void after_exec(void)
{
    set_a_bit_of_everything();
    TRY(execlp("no such program", "", NULL) * errno);
    execle(self, self, "after_spawn", NULL, environ);
}

static void after_spawn(void)
{
    char *arguments[] = {self, (char[]){"nothing"}, NULL};
    char *no_preload[] = {NULL};
    TRY(posix_spawn(NULL, self, NULL, NULL, arguments, environ) + (wait(NULL) < 0));
    set_a_bit_of_everything();
    TRY(posix_spawnp(NULL, self, NULL, NULL, arguments, no_preload) + (wait(NULL) < 0));
}

static void after_siglongjmp(void)
{
    install(SIGSEGV, jumping_handler, 0);
    if (!sigsetjmp(escape, 1))
        raise(SIGSEGV);
    show("out of a handler");
    const int blocked[] = {0, SIGSEGV};
    for (volatile size_t i = 0; i < sizeof blocked / sizeof *blocked; i++) {
        if (!sigsetjmp(escape, 1)) {
            change_mask(SIG_BLOCK, blocked[i]);
            siglongjmp(escape, 1);
        }
        show("out of a blocked stretch");
    }
    change_mask(SIG_BLOCK, SIGTERM);
    if (!sigsetjmp(escape, 1)) {
        sigset_t both = {0};
        sigaddset(&both, SIGTERM);
        sigaddset(&both, SIGSEGV);
        sigprocmask(SIG_BLOCK, &both, NULL);
        siglongjmp(escape, 1);
    }
    show("into a blocked stretch");
}

static void in_sigsuspend(void)
{
    set_a_bit_of_everything();
    raise(SIGSEGV);
    TRY(sigsuspend(&(sigset_t){0}));
}

static void nothing(void)
{
}

int main(int argc, char **argv)
{
#define SCENARIO(name) {#name, name},
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        /* clang-format off */
        SCENARIO(by_sigaction) SCENARIO(by_older_calls) SCENARIO(masks) SCENARIO(pending_signals)
        SCENARIO(alternate_stacks) SCENARIO(in_thread) SCENARIO(after_fork) SCENARIO(after_vfork)
        SCENARIO(after_clone)
        SCENARIO(after_exec) SCENARIO(after_spawn) SCENARIO(after_siglongjmp)
        SCENARIO(in_sigsuspend) SCENARIO(nothing)
        /* clang-format on */
    };
    self = argv[0];
    setvbuf(stdout, NULL, _IONBF, 0);
    show("start");
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 1;
}
