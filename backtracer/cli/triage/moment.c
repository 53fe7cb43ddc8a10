#include "backtracer/cli/triage/moment.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "backtracer/base/macros.h"

static const struct unit {
    char letter;
    int64_t ms;
} units[] = {{'s', 1000}, {'m', 60000}, {'h', 3600000}, {'d', 86400000}, {'w', 604800000}};

int64_t moment_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t moment_parse(const char *text)
{
    struct tm fields = {0};
    const char *at = text ? strptime(text, "%Y-%m-%d", &fields) : NULL;
    if (at && (*at == 'T' || *at == ' '))
        at = strptime(at + 1, "%H:%M", &fields);
    if (at && *at == ':')
        at = strptime(at + 1, "%S", &fields);
    int64_t ms = 0;
    if (at && *at == '.') {
        for (int worth = 100; isdigit((unsigned char)*++at); worth /= 10)
            ms += (int64_t)(*at - '0') * worth;
    }
    if (at && *at)
        at = strptime(at, "%z", &fields);
    if (!at || *at || fields.tm_year < 0)
        return MOMENT_UNKNOWN;
    /* timegm() clears the zone, and makes the 30th of February a day in March. */
    struct tm normal = fields;
    int64_t seconds = timegm(&normal) - fields.tm_gmtoff;
    return normal.tm_mday == fields.tm_mday || fields.tm_sec >= 60 ? seconds * 1000 + ms
                                                                   : MOMENT_UNKNOWN;
}

int64_t moment_parse_since(const char *text, int64_t now)
{
    const char *at = text;
    for (size_t digits; (digits = strspn(at, "0123456789")) && digits < 10; at += digits + 1) {
        const struct unit *unit = units;
        while (unit < units + COUNT_OF(units) && unit->letter != at[digits])
            unit++;
        if (unit == units + COUNT_OF(units))
            break;
        now = MAX(now - strtoll(at, NULL, 10) * unit->ms, 0);
    }
    return at > text && !*at ? now : moment_parse(text);
}

static struct moment_text spell(int64_t moment, bool is_timestamp)
{
    int64_t ms = (moment % 1000 + 1000) % 1000;
    struct tm at;
    gmtime_r(&(time_t){(moment - ms) / 1000}, &at);
    struct moment_text spelled;
    size_t length =
        strftime(spelled.text, sizeof spelled.text, is_timestamp ? "%FT%R" : "%F %R", &at);

    if (is_timestamp)
        snprintf(spelled.text + length, sizeof spelled.text - length, ":%02d.%03dZ", at.tm_sec,
                 (int)ms);
    return spelled;
}

struct moment_text moment_timestamp(int64_t moment)
{
    return spell(moment, true);
}

struct moment_text moment_minute(int64_t moment)
{
    return moment == MOMENT_UNKNOWN ? (struct moment_text){"-"} : spell(moment, false);
}

struct moment_text moment_age(int64_t moment, int64_t now)
{
    struct moment_text spelled = {"-"};
    if (moment == MOMENT_UNKNOWN)
        return spelled;
    int64_t age = imaxabs(now - moment);
    const struct unit *unit = units;
    while (unit->letter != 'd' && age >= 2 * unit[1].ms)
        unit++;
    snprintf(spelled.text, sizeof spelled.text, "%s%" PRId64 "%c", moment > now ? "+" : "",
             age / unit->ms, unit->letter);
    return spelled;
}
