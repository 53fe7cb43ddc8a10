/* Uses annotations, journals and watchdogs in the way that its first argument names. */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime-hook/api/inquest.h"

#define FRAME __attribute__((noinline)) static

enum {
    LIMIT_MS = 200,
    PAST_LIMIT_MS = 3 * LIMIT_MS
};

static int amount;
static inquest_journal *journal;

static void pause_ms(long ms)
{
    for (struct timespec left = {ms / 1000, ms % 1000 * 1000000}; nanosleep(&left, &left);)
        continue;
}

static pthread_t spawn(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

static void await_success(pid_t child)
{
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void annotations(void)
{
    char text[257] = {0};
    memset(text, 'x', 256);
    assert(inquest_annotate("kept", "old") == 0 && inquest_annotate("kept", "a\n\033[2J") == 0);
    assert(inquest_annotate("kept", text) == -1 && errno == E2BIG);
    assert(inquest_annotate(text + 192, "") == -1 && errno == E2BIG);
    assert(inquest_annotate(text + 193, text + 1) == 0);
    assert(inquest_annotate(NULL, "") == -1 && errno == EINVAL);
    for (char key[] = "0"; key[0] < '0' + 62; key[0]++)
        assert(inquest_annotate(key, "filler") == 0);
    assert(inquest_annotate("one more", "") == -1 && errno == ENOSPC);
    for (char key[] = "0"; key[0] < '0' + 70; key[0]++)
        assert(inquest_annotate(key, NULL) == 0);
    assert(inquest_annotate("empty", "") == 0);
    assert(inquest_dump(0, STDERR_FILENO) == 0);
    assert(inquest_journal_print(inquest_journal_open("task"), STDERR_FILENO) == 0);
    abort();
}

/* Every label and value is one letter, repeated as often as the letter says. */
FRAME void *churn(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        char text[32] = {0};
        memset(text, (int)('a' + turn % 26), 1 + turn % 26);
        inquest_journal_mark(journal, text);
        assert(inquest_annotate("churn", text) == 0);
    }
    return unused;
}

static void start_churning(int threads)
{
    journal = inquest_journal_open("churn");
    inquest_annotate("churn", "a");
    while (threads--)
        spawn(churn, NULL);
}

static void crash_in_churn(void)
{
    start_churning(amount % 3);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGABRT};
    event._sigev_un._tid = gettid();
    assert(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = amount * 1000L}, NULL);
    churn(NULL);
}

static void print_and_fork_in_churn(void)
{
    start_churning(2);
    for (int i = 0; i < 10; i++) {
        assert(inquest_journal_print(journal, STDERR_FILENO) == 0);
        pid_t child = fork();
        if (!child)
            _exit(inquest_annotate("churn", "bb"));
        await_success(child);
    }
    _exit(0);
}

FRAME void *take(void *taken)
{
    inquest_journal_mark(taken, "taken"); /* @journal-taken */
    return NULL;
}

static void custody(void)
{
    inquest_journal *closed = inquest_journal_open("closed");
    for (int i = 0; i < 20; i++)
        inquest_journal_mark(closed, "stale");
    inquest_journal_close(closed);
    journal = inquest_journal_open("held"); /* @journal-opened */
    pthread_join(spawn(take, inquest_journal_open("given away")), NULL);
    inquest_journal_close(inquest_journal_open("closed"));
    for (int i = 0; i < amount; i++)
        pthread_join(spawn(take, journal), NULL);
    inquest_journal_mark(journal, "a label that is a good deal longer than a label may be");
    assert(inquest_journal_print(NULL, STDERR_FILENO) == -1 && errno == EINVAL);
    assert(inquest_journal_print(journal, -1) == -1 && errno == EBADF);
    assert(inquest_dump(gettid(), STDOUT_FILENO) == 0);
    abort();
}

static void many_journals(void)
{
    journal = inquest_journal_open("oldest");
    for (int i = 1; i < amount; i++)
        assert(inquest_journal_open("other"));
    take(journal);
    abort();
}

FRAME void mark_at_each_depth(void)
{
    void *frames[64];
    size_t count = inquest_capture(frames, 0, 64);
    char label[16];
    snprintf(label, sizeof label, "%zu", count);
    inquest_journal_mark(journal, label);
    if (count < (size_t)amount)
        mark_at_each_depth();
    __asm__ volatile(""); /* no tail call */
}

static void deep_marks(void)
{
    journal = inquest_journal_open("deep");
    mark_at_each_depth();
    abort();
}

static void awaits_dump(void)
{
    inquest_annotate("release", "1");
    journal = inquest_journal_open("request");
    take(journal);
    puts("ready");
    fflush(stdout);
    getchar();
}

static void bad_label(void)
{
    inquest_journal_mark(inquest_journal_open("task"), (const char *)8);
}

static void overwritten_journal(void)
{
    memset(inquest_journal_open("task"), amount, 2112);
    abort();
}

FRAME void stuck(void)
{
    pause_ms(PAST_LIMIT_MS); /* @watchdog-stuck */
}

static void beat_for(inquest_watchdog *watchdog, int ms)
{
    for (; ms > 0; ms--) {
        inquest_watchdog_beat(watchdog);
        pause_ms(1);
    }
}

static void *stall_twice(void *unused)
{
    inquest_watchdog *watchdog = inquest_watchdog_start("loop", LIMIT_MS);
    take(inquest_journal_open("request"));
    for (int i = 0; i < 2; i++) {
        beat_for(watchdog, 50);
        stuck();
    }
    inquest_watchdog_stop(watchdog);
    return unused;
}

static void stalls(void)
{
    inquest_annotate("release", "1");
    inquest_journal_open("not the stalled thread's");
    pthread_join(spawn(stall_twice, NULL), NULL);
}

static void *watch_and_exit(void *unused)
{
    assert(inquest_watchdog_start("exited", LIMIT_MS));
    return unused;
}

static void no_stalls(void)
{
    assert(!inquest_watchdog_start("zero", 0) && errno == EINVAL);
    inquest_watchdog *beating = inquest_watchdog_start("beating", LIMIT_MS);
    inquest_watchdog_idle(inquest_watchdog_start("idle", LIMIT_MS));
    for (int i = 0; i < 5000; i++)
        inquest_watchdog_stop(inquest_watchdog_start("stopped", LIMIT_MS));
    pthread_join(spawn(watch_and_exit, NULL), NULL);
    assert(setuid(getuid()) == 0);
    beat_for(beating, PAST_LIMIT_MS);
    pthread_exit(NULL); /* the process ends only if the watcher does */
}

static void suspended(void)
{
    inquest_watchdog *watchdog = inquest_watchdog_start("loop", LIMIT_MS);
    pause_ms(LIMIT_MS / 5);
    raise(SIGSTOP);
    pause_ms(LIMIT_MS / 5);
    inquest_watchdog_stop(watchdog);
}

static void forked(void)
{
    inquest_watchdog *inherited = inquest_watchdog_start("parent's", LIMIT_MS);
    inquest_watchdog_idle(inherited);
    pid_t child = fork();
    if (child) {
        await_success(child);
        return;
    }
    inquest_watchdog_beat(inherited);
    inquest_watchdog *own = inquest_watchdog_start("child's", LIMIT_MS);
    stuck();
    inquest_watchdog_stop(inherited);
    inquest_watchdog_stop(own);
}

static void signalled(void)
{
    inquest_watchdog_start("loop", 60000);
    sigset_t blocked;
    assert(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    kill(getpid(), SIGTERM);
    pause_ms(50);
    assert(sigwaitinfo(&blocked, NULL) == SIGTERM);
}

static void beats(void)
{
    inquest_watchdog *watchdog = inquest_watchdog_start("loop", 60000);
    puts("first");
    fflush(stdout);
    for (int i = 0; i < 1000; i++) {
        inquest_watchdog_beat(watchdog);
        inquest_watchdog_idle(watchdog);
    }
    puts("last");
    fflush(stdout);
}

#define USE(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } uses[] = {
        USE(annotations), USE(crash_in_churn), USE(print_and_fork_in_churn),
        USE(custody),     USE(many_journals),  USE(deep_marks),
        USE(awaits_dump), USE(bad_label),      USE(overwritten_journal),
        USE(stalls),      USE(no_stalls),      USE(suspended),
        USE(forked),      USE(signalled),      USE(beats),
    };
    amount = argc > 2 ? (int)strtol(argv[2], NULL, 0) : 0;
    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
        if (strcmp(argv[1], uses[i].name) == 0) {
            uses[i].run();
            return 0;
        }
    }
    return 2;
}
