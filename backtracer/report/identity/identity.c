#include "backtracer/report/identity/identity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "backtracer/base/deadline.h"

struct digest {
    uint64_t high, low;
};

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static void add_number(struct digest *digest, uint64_t number)
{
    digest->high = mix(digest->high + digest->low + number + 1);
    digest->low = mix(digest->low ^ digest->high);
}

static void add_text(struct digest *digest, const char *text)
{
    for (; text && *text; text++)
        add_number(digest, (unsigned char)*text);
    add_number(digest, 0);
}

static struct digest digest_of(const struct report *report)
{
    struct digest digest = {0};
    add_text(&digest, report->id);
    add_text(&digest, report->timestamp);
    add_text(&digest, report->hostname);
    add_text(&digest, report->process_name);
    add_number(&digest, (uint64_t)report->pid);
    add_number(&digest, report->kind);
    add_number(&digest, (uint64_t)report->elapsed_ms);
    add_number(&digest, (uint64_t)report->signal.number);
    if (report->thread_count) {
        const struct report_thread *first = report->threads[0];
        add_number(&digest, (uint64_t)first->tid);
        add_number(&digest, first->stack.count ? first->stack.frames->site->address : 0);
    }
    return digest;
}

static struct report_identity spell(struct digest digest)
{
    struct report_identity identity;
    snprintf(identity.text, sizeof identity.text, "%016" PRIx64 "%016" PRIx64, digest.high,
             digest.low);
    return identity;
}

struct report_identity report_identity(const struct report *report)
{
    struct report_identity identity;
    size_t length = sizeof identity.text - 1;
    if (!report->id || strspn(report->id, "0123456789abcdef") != length || report->id[length])
        return spell(digest_of(report));
    memcpy(identity.text, report->id, sizeof identity.text);
    return identity;
}

/*
 * A seccomp filter may kill for getrandom(), and /dev may be missing, but every exec gets 16 random
 * bytes. They are also our stack canary, so they are folded in half, from which neither half can be
 * worked out. The daemon's handlers share them, and differ by their clocks and clients.
 */
static uint64_t random_bits(void)
{
    uint64_t halves[2] = {0};
    const void *given = (const void *)getauxval(AT_RANDOM);
    if (given)
        memcpy(halves, given, sizeof halves);
    return mix(halves[0]) ^ halves[1];
}

void report_assign_id(struct report *report, int64_t realtime_ns)
{
    struct digest digest = digest_of(report);
    add_number(&digest, random_bits());
    add_number(&digest, (uint64_t)realtime_ns);
    add_number(&digest, (uint64_t)monotonic_ns());
    report->id = arena_string(&report->arena, spell(digest).text);
}
