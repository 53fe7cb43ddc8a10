#include "backtracer/report/attempt.h"

#include "backtracer/util/guard.h"

struct failure {
    struct report *report;
    const char *activity;
    enum guard_outcome outcome;
};

static void note_failure(void *argument)
{
    const struct failure *failure = argument;
    report_note(failure->report, "step-failed", "the backtracer %s while %s",
                guard_outcome_text(failure->outcome), failure->activity);
}

bool report_attempt(struct report *report, const char *activity, void (*step)(void *argument),
                    void *argument)
{
    struct failure failure = {report, activity, guard_run(step, argument)};
    if (failure.outcome == GUARD_FINISHED)
        return true;
    report->incomplete = true;
    guard_run(note_failure, &failure);
    return false;
}
