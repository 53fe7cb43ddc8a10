#include "backtracer/cli/send/reply.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/tree.h"

enum {
    SENTRY_DEFAULT_PAUSE_MS = 60000
};

void reply_deinit(struct reply *reply)
{
    buffer_deinit(&reply->rate_limits);
    buffer_deinit(&reply->body);
}

void judgement_deinit(struct judgement *judgement)
{
    buffer_deinit(&judgement->reason);
}

static int64_t pause_of(double seconds)
{
    return seconds > 0 ? (int64_t)MIN(seconds * 1000, (double)PAUSE_MAX_MS) : 0;
}

/* No category means all of them. */
static bool covers_reports(char *categories)
{
    if (!categories || !*categories)
        return true;
    for (const char *category; (category = strsep(&categories, ";"));) {
        if (strcmp(category, "error") == 0 || strcmp(category, "default") == 0)
            return true;
    }
    return false;
}

/* A list of SECONDS:CATEGORY;CATEGORY:SCOPE:... Returns -1 if no limit is on reports. */
static int64_t sentry_limit_ms(const char *limits)
{
    int64_t longest = -1;
    AUTO_FREE char *copy = alloc_string(limits);
    char *rest = copy;
    for (char *limit; (limit = strsep(&rest, ","));) {
        const char *seconds = strsep(&limit, ":");
        char *end;
        int64_t pause = pause_of(strtod(seconds, &end));
        if (end != seconds && covers_reports(strsep(&limit, ":")))
            longest = MAX(longest, pause);
    }
    return longest;
}

static int64_t asked_pause_ms(const struct reply *reply, enum option_format format)
{
    bool is_sentry = format == FORMAT_SENTRY;
    int64_t limit = is_sentry ? sentry_limit_ms(buffer_text(&reply->rate_limits)) : -1;
    if (limit >= 0)
        return limit;
    if (reply->has_retry_after && reply->status >= 400)
        return pause_of(reply->retry_after);
    return is_sentry && reply->status == 429 ? SENTRY_DEFAULT_PAUSE_MS : 0;
}

/* What is wrong, if the answer is about the sender and not about the report. */
static const char *misconfiguration(const struct reply *reply)
{
    if (reply->status / 100 == 3)
        return "a redirect, which is never followed; give the final address";
    if (reply->status / 100 == 2 && reply->is_web_page)
        return "a web page, which no tracker answers with; check the address";
    switch (reply->status) {
    case 401:
    case 402:
    case 403:
        return "access is denied; check the key or the headers";
    case 407:
        return "the proxy denies access";
    case 404:
    case 405:
    case 410:
    case 414:
    case 421:
    case 426:
    case 431:
        return "nothing there takes reports; check the address";
    case 406:
    case 415:
        return "it does not take JSON";
    default:
        return NULL;
    }
}

static enum fate fate_of(long status, enum option_format format)
{
    if (status / 100 == 2)
        return FATE_ACCEPTED;
    if (status == 429)
        return FATE_THROTTLED;
    if (status == 413)
        return FATE_TOO_LARGE;
    /* OTLP forbids another try after any other error. */
    bool is_passing =
        format == FORMAT_OTLP ? status >= 502 && status <= 504 : status == 408 || status / 100 == 5;
    return is_passing || status < 400 || status > 599 ? FATE_FAILED : FATE_REFUSED;
}

static void quote(struct judgement *judgement, const struct secrets *secrets, const char *text)
{
    if (!text || !*text)
        return;
    buffer_add(&judgement->reason, judgement->reason.length ? ": \"" : "\"");
    secrets_quote(secrets, text, &judgement->reason);
    buffer_add(&judgement->reason, "\"");
}

/* A request has one record. Protobuf's JSON gives a 64-bit count as a string or as a number. */
static void read_partial_success(struct judgement *judgement, struct json *body,
                                 const struct secrets *secrets)
{
    struct json *partial = json_member(body, "partialSuccess", JSON_IS_OBJECT);
    const char *count = json_string_of(partial, "rejectedLogRecords");
    if (count ? strtoll(count, NULL, 10) > 0 : json_integer_of(partial, "rejectedLogRecords") > 0) {
        judgement->fate = FATE_REFUSED;
        buffer_add(&judgement->reason, "its log record was rejected");
    }
    quote(judgement, secrets, json_string_of(partial, "errorMessage"));
}

struct judgement reply_judge(const struct reply *reply, enum option_format format,
                             const struct secrets *secrets)
{
    struct judgement judgement = {.fate = FATE_MISCONFIGURED};
    if (!reply->status) {
        judgement.fate = reply->is_our_failure ? FATE_MISCONFIGURED : FATE_FAILED;
        buffer_add(&judgement.reason, reply->failure);
        return judgement;
    }
    judgement.pause_ms = asked_pause_ms(reply, format);
    /* These are the answers most likely to hold a key, so they are not quoted at all. */
    const char *problem = misconfiguration(reply);
    if (problem) {
        buffer_format(&judgement.reason, "HTTP %ld: %s", reply->status, problem);
        return judgement;
    }

    judgement.fate = fate_of(reply->status, format);
    const char *text = buffer_text(&reply->body);
    AUTO_JSON struct json *body = *text == '{' ? json_tree_parse(text) : NULL;
    if (judgement.fate != FATE_ACCEPTED) {
        buffer_format(&judgement.reason, "HTTP %ld", reply->status);
        const char *message = json_string_of(body, format == FORMAT_OTLP ? "message" : "detail");
        bool says_little = reply->is_web_page || (body && !json_length(body));
        quote(&judgement, secrets, message || says_little ? message : text);
    } else if (format == FORMAT_OTLP) {
        read_partial_success(&judgement, body, secrets);
    }
    return judgement;
}
