/* inquest doctor: finds out whether a crash right here would get a report. */
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/cli/doctor/setup_checks.h"
#include "backtracer/cli/doctor/trial.h"
#include "backtracer/cli/doctor/trial_checks.h"

static int examine(const struct flags *flags)
{
    struct findings findings = {0};
    bool has_files = setup_check_files(&findings, &flags->options);
    setup_check_preload(&findings);
    setup_check_enable(&findings, &flags->options);
    setup_check_output(&findings, &flags->options);
    setup_check_debug_dirs(&findings, &flags->options);
    uint64_t reported = setup_check_signals(&findings, &flags->options);

    /* A filter that kills on clone leaves no chance to say so afterwards. */
    if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER)
        findings_add(&findings, FINDING_ADVICE, NULL,
                     "a seccomp filter is on; if this is the last line, it must allow clone");
    if (has_files && reported)
        trial_check(&findings, flags, reported);
    return findings_conclude(&findings);
}

static int run(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &doctor_command);
    flags_inherit(&flags);
    char **rest = flags_take(&flags, arguments);
    if (*rest)
        flags_refuse(&flags, "unexpected argument '%s'", *rest);
    const char *unfit = option_help_unfit_format(&flags.options);
    if (unfit)
        flags_refuse(&flags, "%s", unfit);
    if (flags.text.length > OPTIONS_TEXT_MAX - TRIAL_OPTIONS_ROOM)
        flags_refuse(&flags, "the options are longer than %d bytes",
                     OPTIONS_TEXT_MAX - TRIAL_OPTIONS_ROOM);
    return examine(&flags);
}

const struct command doctor_command = {
    .name = "doctor",
    .arguments = "[--KEY=VALUE]...",
    .summary = "check that a crash right here would get a report",
    .description =
        "Crashes a test child under the hook, and says what works, what does not and how to\n"
        "fix it. Run it where your program runs: same container, user and INQUEST.\n"
        "It leaves no core and no report. The status is 1 if a crash would not get its report.\n",
    .run = run,
};
