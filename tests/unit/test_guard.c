#include <signal.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "tests/unit/unit.h"

static void count(void *counter)
{
    ++*(int *)counter;
}

static void exhaust_memory(void *counter)
{
    alloc_check(NULL);
    count(counter);
}

static void survive_an_inner_failure(void *counter)
{
    if (guard_run(exhaust_memory, counter) == GUARD_OUT_OF_MEMORY)
        count(counter);
    guard_abandon(GUARD_CRASHED);
}

/*
 * Runs in a child, whose wait status is the result. cmocka's handlers would displace the guard's
 * between tests, and the guard installs its own only once.
 */
static int status_of(int (*function)(void))
{
    pid_t child = fork();
    if (child == 0)
        _exit(function());
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static int finish_and_fail(void)
{
    int counter = 0;
    return guard_run(count, &counter) != GUARD_FINISHED ||
           guard_run(exhaust_memory, &counter) != GUARD_OUT_OF_MEMORY || counter != 1;
}

static int fail_at_two_levels(void)
{
    int counter = 0;
    return guard_run(survive_an_inner_failure, &counter) != GUARD_CRASHED || counter != 1;
}

static int fail_unguarded(void)
{
    int counter = 0;
    guard_run(count, &counter);
    exhaust_memory(&counter);
    return 0;
}

static void raise_signal(void *number)
{
    raise(*(int *)number);
}

static void overflow_stack(void *outer)
{
    volatile char frame[1024] = {0};
    if (outer)
        overflow_stack((void *)frame);
    frame[0]++;
}

static int fault_repeatedly(void)
{
    int numbers[] = {SIGSEGV, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (guard_run(raise_signal, &numbers[i]) != GUARD_CRASHED)
            return 1;
    }
    if (guard_run(overflow_stack, numbers) != GUARD_CRASHED)
        return 1;
    return raise(SIGBUS);
}

TEST(a_failed_allocation_abandons_the_step)
{
    assert_int_equal(status_of(finish_and_fail), 0);
}

TEST(guards_nest)
{
    assert_int_equal(status_of(fail_at_two_levels), 0);
}

TEST(a_failure_outside_any_guard_exits)
{
    assert_int_equal(status_of(fail_unguarded), W_EXITCODE(1, 0));
}

TEST(faults_are_caught_inside_a_guard_and_fatal_outside)
{
#ifdef __SANITIZE_ADDRESS__
    print_message("skipped: a sanitized build leaves faults to the sanitizer\n");
    skip();
#endif
    assert_int_equal(WTERMSIG(status_of(fault_repeatedly)), SIGBUS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_abandons_the_step),
        cmocka_unit_test(guards_nest),
        cmocka_unit_test(a_failure_outside_any_guard_exits),
        cmocka_unit_test(faults_are_caught_inside_a_guard_and_fatal_outside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
