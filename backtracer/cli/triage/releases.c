#include "backtracer/cli/triage/releases.h"

#include <ctype.h>

#include "backtracer/base/alloc.h"

struct service {
    const char *first_release;
    size_t release_count;
    bool has_versions; /* and nothing else */
};

struct release {
    struct service *service;
    const char *name;
    int64_t first_seen;
    size_t age;
};

/* What comes before the number, as "v" or "shop@". */
static size_t stem_length(const char *name)
{
    const char *at = strrchr(name, '@');
    size_t start = at ? (size_t)(at - name) : 0;
    return start + strcspn(name + start, "0123456789");
}

/* A hash may be all digits, but has no dot. */
static bool is_version(const char *name)
{
    const char *number = name + stem_length(name);
    const char *end = number + strspn(number, "0123456789");
    return *end == '.' && isdigit((unsigned char)end[1]);
}

static bool are_comparable(const char *one, const char *other)
{
    size_t stem = stem_length(one), other_stem = stem_length(other);
    stem -= stem && one[stem - 1] == 'v';
    other_stem -= other_stem && other[other_stem - 1] == 'v';
    return is_version(one) && is_version(other) && stem == other_stem &&
           strncmp(one, other, stem) == 0;
}

/* What follows the numbers is a candidate in one scheme, and a rebuild in the next. */
static int compare_versions(const char *one, const char *other)
{
    const char *at[2] = {one + stem_length(one), other + stem_length(other)};
    while (at[0] || at[1]) {
        unsigned long long numbers[2] = {0};
        for (int i = 0; i < 2; i++) {
            char *end = NULL;
            if (at[i])
                numbers[i] = strtoull(at[i], &end, 10);
            at[i] = end && *end == '.' && isdigit((unsigned char)end[1]) ? end + 1 : NULL;
        }
        if (numbers[0] != numbers[1])
            return COMPARE(numbers[0], numbers[1]);
    }
    return 0;
}

/* By service, and then the latest first. */
static int compare_releases(const void *a, const void *b)
{
    const struct release *one = *(struct release *const *)a, *other = *(struct release *const *)b;
    int order = COMPARE((uintptr_t)one->service, (uintptr_t)other->service);
    if (!order && one->service->has_versions)
        order = compare_versions(other->name, one->name);
    if (!order)
        order = COMPARE(other->first_seen, one->first_seen);
    return order ? order : strverscmp(other->name, one->name);
}

static struct release *release_of(const struct releases *releases, const struct sighting *sighting)
{
    const char *key[] = {sighting->service, sighting->release};
    return byte_table_get(&releases->by_name, key, sizeof key);
}

static struct service *service_of(struct releases *releases, const struct sighting *sighting)
{
    const void *key = &sighting->service;
    struct service *service = byte_table_get(&releases->services, key, sizeof(char *));
    return service ? service
                   : byte_table_put(&releases->services, key, sizeof(char *), sizeof *service);
}

static struct release *add_release(struct releases *releases, const struct sighting *sighting)
{
    const char *key[] = {sighting->service, sighting->release};
    struct release *release = byte_table_put(&releases->by_name, key, sizeof key, sizeof *release);
    struct service *service = service_of(releases, sighting);
    *release = (struct release){service, sighting->release, sighting->moment};
    if (!service->release_count++) {
        service->first_release = release->name;
        service->has_versions = true;
    }
    service->has_versions &= are_comparable(service->first_release, release->name);
    return release;
}

void releases_init(struct releases *releases, const struct census *census)
{
    *releases = (struct releases){0};
    AUTO_FREE struct release **all = alloc_zeroed(census->sighting_count, sizeof *all);
    size_t count = 0;
    for (size_t i = 0; i < census->sighting_count; i++) {
        const struct sighting *sighting = census->sightings[i];
        if (!sighting->release)
            continue;
        struct release *release = release_of(releases, sighting);
        if (!release)
            all[count++] = add_release(releases, sighting);
        else
            release->first_seen = moment_earlier(release->first_seen, sighting->moment);
    }
    qsort(all, count, sizeof *all, compare_releases);
    for (size_t i = 1; i < count; i++)
        all[i]->age = all[i]->service == all[i - 1]->service ? all[i - 1]->age + 1 : 0;
}

void releases_deinit(struct releases *releases)
{
    byte_table_deinit(&releases->services);
    byte_table_deinit(&releases->by_name);
}

bool releases_is_in_latest(const struct releases *releases, const struct sighting *sighting)
{
    const struct release *release = release_of(releases, sighting);
    return release && release->age == 0 && release->service->release_count > 1;
}

size_t releases_age(const struct releases *releases, const struct sighting *sighting)
{
    return release_of(releases, sighting)->age;
}
