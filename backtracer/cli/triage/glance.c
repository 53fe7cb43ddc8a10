#include "backtracer/cli/triage/glance.h"

#include <string.h>

#include "backtracer/base/json/skim.h"
#include "backtracer/report/fingerprint.h"
#include "protocol/version.h"

enum span {
    /* Strings. */
    SPAN_ID = 1,
    SPAN_VERSION,
    SPAN_KIND,
    SPAN_TIMESTAMP,
    SPAN_HOSTNAME,
    SPAN_SERVICE,
    SPAN_RELEASE,
    SPAN_PROCESS_NAME,
    SPAN_FINGERPRINT,
    SPAN_BASIS,
    SPAN_ADDRESS,
    /* Other values. */
    SPAN_SCHEMA,
    SPAN_ELAPSED,
    SPAN_PID,
    SPAN_SIGNAL,
    SPAN_TID,
    SPAN_THREADS,
    SPAN_COUNT
};

#define RULES(...)                                                                                 \
    (const struct json_rule[])                                                                     \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
#define WITHOUT(key)                                                                               \
    {                                                                                              \
        key, .is_left_out = true                                                                   \
    }
#define TAKE(key, span)                                                                            \
    {                                                                                              \
        key, span, .is_left_out = true                                                             \
    }

/* A member that is not named here stays in the shape, which can only cost time. */
static const struct json_rule *const rules = RULES(
    {"inquest", SPAN_VERSION}, {"schema", SPAN_SCHEMA}, {"kind", SPAN_KIND}, TAKE("id", SPAN_ID),
    TAKE("timestamp", SPAN_TIMESTAMP), TAKE("hostname", SPAN_HOSTNAME),
    TAKE("service", SPAN_SERVICE), TAKE("release", SPAN_RELEASE), TAKE("elapsed_ms", SPAN_ELAPSED),
    {"fingerprint", SPAN_FINGERPRINT}, {"fingerprint_basis", SPAN_BASIS},
    {"process", .within = RULES(TAKE("pid", SPAN_PID), TAKE("name", SPAN_PROCESS_NAME))},
    {"signal", .within = RULES({"number", SPAN_SIGNAL}, WITHOUT("address"), WITHOUT("sender"))},
    {"cause", .within = RULES(WITHOUT("summary"), WITHOUT("lead_up"), WITHOUT("thread"),
                              {"cycle", .within = RULES(WITHOUT("address"))})},
    {"exception", .within = RULES(WITHOUT("what"))}, {"stall", .within = RULES(WITHOUT("ms"))},
    {"threads", SPAN_THREADS, .is_first_only = true,
     .within =
         RULES(TAKE("tid", SPAN_TID), WITHOUT("name"), WITHOUT("registers"), WITHOUT("started_by"),
               WITHOUT("cpu_ms"),
               {"frames", .within = RULES(TAKE("address", SPAN_ADDRESS), WITHOUT("variables"))})},
    {"images", .within = RULES(WITHOUT("base"))}, {"notes", .within = RULES(WITHOUT("text"))},
    WITHOUT("environment"), WITHOUT("annotations"), WITHOUT("journals"), WITHOUT("heap"),
    WITHOUT("memory"));

void glance_deinit(struct glance *glance)
{
    buffer_deinit(&glance->shape);
    buffer_deinit(&glance->strings);
}

struct report_labels glance_labels_of(const struct report *report)
{
    return (struct report_labels){
        report_identity(report), report->timestamp,
        report->hostname,        report->service,
        report->release,         report->process_name,
        report->fingerprint,     fingerprint_is_by_offsets(report),
    };
}

/* False if one is no string, or needs decoding. */
static bool take_strings(struct buffer *into, const struct json_span *spans, const char **strings)
{
    size_t starts[SPAN_SCHEMA];
    buffer_truncate(into, 0);
    for (int i = SPAN_ID; i < SPAN_SCHEMA; i++) {
        starts[i] = into->length;
        if (!spans[i].text)
            continue;
        if (*spans[i].text != '"' || memchr(spans[i].text, '\\', spans[i].length))
            return false;
        buffer_append(into, spans[i].text + 1, spans[i].length - 1);
        into->bytes[into->length - 1] = '\0';
    }
    for (int i = SPAN_ID; i < SPAN_SCHEMA; i++)
        strings[i] = spans[i].text ? into->bytes + starts[i] : NULL;
    return true;
}

static int64_t number_at(struct json_span span)
{
    return span.text ? strtoll(span.text, NULL, 10) : 0;
}

static bool starts_with(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0;
}

bool glance_take(struct glance *glance, const char *text, size_t length)
{
    struct json_span spans[SPAN_COUNT] = {0};
    const char *strings[SPAN_SCHEMA];
    buffer_truncate(&glance->shape, 0);
    glance->length = json_skim(text, length, rules, spans, &glance->shape);
    if (!glance->length || number_at(spans[SPAN_SCHEMA]) != REPORT_SCHEMA ||
        !starts_with(spans[SPAN_THREADS].text, "[") ||
        !take_strings(&glance->strings, spans, strings) || !strings[SPAN_VERSION] ||
        !strings[SPAN_FINGERPRINT] || starts_with(strings[SPAN_KIND], "dump") ||
        starts_with(strings[SPAN_KIND], "memory"))
        return false;

    /* As much of a report as its labels are made from. */
    const char *address = strings[SPAN_ADDRESS];
    struct frame frame = {&(struct site){.address = address ? strtoull(address, NULL, 16) : 0}};
    struct report_thread thread = {(int32_t)number_at(spans[SPAN_TID]), .stack = {&frame, 1}};
    struct report report = {
        .kind = starts_with(strings[SPAN_KIND], "stall") ? REPORT_STALL : REPORT_CRASH,
        .id = strings[SPAN_ID],
        .service = strings[SPAN_SERVICE],
        .release = strings[SPAN_RELEASE],
        .timestamp = strings[SPAN_TIMESTAMP],
        .hostname = strings[SPAN_HOSTNAME],
        .elapsed_ms = number_at(spans[SPAN_ELAPSED]),
        .pid = (int32_t)number_at(spans[SPAN_PID]),
        .process_name = strings[SPAN_PROCESS_NAME],
        .signal.number = (int)number_at(spans[SPAN_SIGNAL]),
        .fingerprint = strings[SPAN_FINGERPRINT],
        .fingerprint_basis =
            starts_with(strings[SPAN_BASIS], "offsets-") ? BASIS_OFFSETS : BASIS_NAMES,
        .threads = &(struct report_thread *){&thread},
        .thread_count = !starts_with(spans[SPAN_THREADS].text, "[]"),
    };
    glance->labels = glance_labels_of(&report);
    return true;
}
