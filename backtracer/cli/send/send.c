/* inquest send: forwards a directory of JSON reports to Sentry or to an OTLP endpoint. */
#include <string.h>
#include <unistd.h>

#include "backtracer/cli/flags.h"
#include "backtracer/cli/send/sender.h"
#include "backtracer/cli/stored/stored_reports.h"

enum {
    FLAG_STATE,
    FLAG_WAIT
};

/* NULL for a flag that is absent, and "" for one with no value. */
struct bare_flags {
    const char *sentry, *otlp, *follow;
};

/* One that lacks its scheme is told from a directory by one of `signs` before the path. */
static bool is_address(const char *argument, const char *signs)
{
    return argument && (strstr(argument, "://") ||
                        (*argument != '-' && strcspn(argument, signs) < strcspn(argument, "/") &&
                         access(argument, F_OK) != 0));
}

/* How many arguments it takes. The next word is its value only if that cannot be a directory. */
static size_t take_flag(struct arena *arena, char **at, const char *flag, const char **value)
{
    size_t length = strcspn(*at, "=");
    if (length != strlen(flag) || strncasecmp(*at, flag, length) != 0)
        return 0;
    if ((*at)[length]) {
        *value = secrets_take(arena, *at + length + 1);
        return 1;
    }
    *value = is_address(at[1], "@:") && *at[1] != '-' ? secrets_take(arena, at[1]) : "";
    return **value ? 2 : 1;
}

/* These flags may stand alone, and their values must not reach a parser that would quote them. */
static struct bare_flags take_bare_flags(struct flags *flags, char **arguments)
{
    struct bare_flags bare = {0};
    char **kept = arguments;
    bool have_ended = false;
    while (*arguments) {
        have_ended |= strcmp(*arguments, "--") == 0;
        size_t taken = 0;
        if (!have_ended)
            taken = take_flag(&flags->arena, arguments, "--sentry", &bare.sentry) +
                    take_flag(&flags->arena, arguments, "--otlp", &bare.otlp) +
                    take_flag(&flags->arena, arguments, "--follow", &bare.follow);
        if (!taken && is_address(*arguments, "@"))
            flags_refuse(flags, "an address goes in --sentry=DSN or --otlp=URL");
        if (!taken)
            *kept++ = *arguments++;
        arguments += taken;
    }
    *kept = NULL;
    if (bare.follow && *bare.follow)
        flags_refuse(flags, "--follow takes no value");
    return bare;
}

/* It is spelled as a deadline is. */
static int64_t patience_ms(const struct flags *flags)
{
    const char *text = flags->own_values[FLAG_WAIT];
    if (text && (strcmp(text, "0") == 0 || strcmp(text, "0s") == 0))
        return 0;
    struct options scratch;
    options_init(&scratch);
    if (!options_apply(&scratch, &(struct option_item){"wait", text ? text : "30s",
                                                       option_find("deadline")}) ||
        scratch.deadline_ms == OPTION_UNLIMITED)
        flags_refuse(flags, "--wait takes a time such as 0, 30s or 5m");
    return scratch.deadline_ms;
}

static int send_reports(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &send_command);
    struct bare_flags bare = take_bare_flags(&flags, arguments);
    char **directories = flags_take_all(&flags, arguments);
    if (!directories[0] || directories[1])
        flags_refuse(&flags, "give one directory of reports");
    if (bare.follow && flags.own_values[FLAG_WAIT])
        flags_refuse(&flags, "--wait does not go with --follow, which never gives up");
    flags_add_default_debug_dir(&flags);
    struct send_request request = {
        .directory = directories[0],
        .state = flags.own_values[FLAG_STATE],
        .follows = bare.follow != NULL,
        .patience_ms = patience_ms(&flags),
        .options = &flags.options,
    };

    const struct libcurl *curl = libcurl_load();
    if (!curl)
        return EXIT_FAILURE;
    CLEANUP(tracker_deinit) struct tracker tracker;
    const char *problem = tracker_init(&tracker, curl, bare.sentry, bare.otlp);
    if (problem)
        flags_refuse(&flags, "%s", problem);
    flags.options.format = tracker.format;
    return sender_run(&tracker, &request);
}

const struct command send_command = {
    .name = "send",
    .arguments = "(--sentry=DSN | --otlp=URL) [--follow] [--wait=TIME] [--state=DIR] "
                 "[--KEY=VALUE]... DIR",
    .summary = "forward a directory of reports to Sentry or OpenTelemetry",
    .description =
        "Adds symbols to each JSON report in DIR and sends it, once. The tracker may instead come\n"
        "from SENTRY_DSN or OTEL_EXPORTER_OTLP_ENDPOINT; if both are set, a bare --sentry or\n"
        "--otlp chooses. What is sent is recorded in DIR/.inquest-send, or under --state.\n"
        "\n"
        "With --follow it keeps watching until SIGTERM. Without, it spends at most --wait (30s)\n"
        "on failures and pauses, and exits with 0 if all is sent, 1 if something is left to send,\n"
        "or 3 if nothing is left but it set a report aside as refused or damaged.\n",
    .options = (const char *const[]){STORED_SYMBOL_OPTIONS, "threads", "sanitize", "limit=none",
                                     "top", "scripts", "variables=all", NULL},
    .own_flags = {[FLAG_STATE] = "state", [FLAG_WAIT] = "wait"},
    .run = send_reports,
};
