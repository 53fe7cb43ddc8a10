#include "backtracer/output/trackers/incident.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "backtracer/base/deadline.h"
#include "backtracer/output/text/cause.h"

static int64_t parse_time(const char *timestamp)
{
    struct tm utc = {0};
    const char *rest = timestamp ? strptime(timestamp, "%FT%T", &utc) : NULL;
    int64_t seconds = rest ? timegm(&utc) : 0;
    if (seconds <= 0 || seconds >= INT64_MAX / NS_PER_SECOND)
        return 0;
    int64_t ns = seconds * NS_PER_SECOND;
    rest += *rest == '.';
    for (int64_t place = NS_PER_SECOND / 10; isdigit((unsigned char)*rest); place /= 10)
        ns += (*rest++ - '0') * place;
    return strcmp(rest, "Z") == 0 ? ns : 0;
}

static const char *type_of(const struct report *report, const char *cause)
{
    if (report->kind == REPORT_MEMORY)
        return "memory-alarm";
    if (report->kind != REPORT_CRASH)
        return cause || report->kind == REPORT_DUMP ? cause : "stall";
    if (report->exception.type)
        return report->exception.type;
    return report->signal.name ? report->signal.name : "crash";
}

static const char *message_of(const struct report *report, const char *type, struct arena *arena)
{
    const char *name = report->process_name ? report->process_name : "process";
    const char *summary = report->cause.summary;
    if (report->kind == REPORT_STALL)
        return arena_format(arena, "%s has not beaten for %" PRId64 " ms%s%s",
                            report->stall.name ? report->stall.name : "watchdog", report->stall.ms,
                            summary ? ": " : "", summary ? summary : "");
    if (report->kind == REPORT_MEMORY) {
        AUTO_BUFFER struct buffer level = {0};
        text_cause_add_memory_level(&level, &report->memory);
        return arena_format(arena, "memory alarm in %s: %s", name, buffer_text(&level));
    }
    if (summary)
        return summary;
    return report->kind == REPORT_CRASH ? arena_format(arena, "%s crashed: %s", name, type)
                                        : arena_format(arena, "dump of %s", name);
}

static const char *last_words_of(const struct report *report)
{
    const char *what = report->exception.what, *message = report->abort_message;
    if (what && !cause_quotes_exception(&report->cause, what))
        return what;
    return message && *message && !cause_quotes_message(&report->cause, message) ? message : NULL;
}

struct incident incident_of(const struct report *report, struct arena *arena)
{
    const struct report_cause *cause = &report->cause;
    struct incident incident = {
        .kind = report_kind_names[report->kind],
        .cause = cause->kind ? cause_kind_names[cause->kind] : cause->other_kind,
        .last_words = last_words_of(report),
        .time_ns = parse_time(report->timestamp),
    };
    incident.type = type_of(report, incident.cause);
    incident.message = message_of(report, incident.type, arena);
    if (incident.type)
        incident.severity = report->kind == REPORT_CRASH ? SEVERITY_FATAL : SEVERITY_ERROR;
    return incident;
}

const char *incident_clip(struct arena *arena, const char *text, size_t limit)
{
    if (!text || strnlen(text, limit + 1) <= limit)
        return text;
    size_t kept = less_or_zero(limit, strlen("..."));
    while (kept && (text[kept] & 0xc0) == 0x80)
        kept--;
    return arena_format(arena, "%.*s...", (int)kept, text);
}
