/* Points in time, as milliseconds since 1970. Text that names no zone is in UTC. */
#pragma once

#include <stdint.h>

#define MOMENT_UNKNOWN INT64_MIN

struct moment_text {
    char text[40];
};

int64_t moment_now(void);

/* A date, perhaps with a time and a zone, as in ISO 8601. MOMENT_UNKNOWN for other text or NULL. */
int64_t moment_parse(const char *text);

/* The same, or a time before `now` such as "90m", "12h" or "7d". */
int64_t moment_parse_since(const char *text, int64_t now);

/* As a report's `timestamp`. The moment must be known. */
struct moment_text moment_timestamp(int64_t moment);

/* "2026-03-01 14:05", or "-" if it is not known. */
struct moment_text moment_minute(int64_t moment);

/* Such as "5m" or "3d", or "-" if it is not known. One in the future has a plus sign. */
struct moment_text moment_age(int64_t moment, int64_t now);

/* One that is known wins over one that is not, as it does with MAX(). */
static inline int64_t moment_earlier(int64_t one, int64_t other)
{
    return one == MOMENT_UNKNOWN || (other != MOMENT_UNKNOWN && other < one) ? other : one;
}
