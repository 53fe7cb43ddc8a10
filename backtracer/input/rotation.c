#include "backtracer/input/rotation.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    NUMBER_DIGITS_MAX = 5 /* a longer suffix is a date */
};

struct generation {
    size_t stem; /* the length of the live file's name */
    long number; /* higher is older. -1 for the live file, and 0 for a dated one */
    bool is_dated;
};

static size_t length_uncompressed(const char *name)
{
    static const char *const endings[] = {".gz", ".zst", ".xz", ".bz2", ".lz4"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++) {
        if (strcmp(dot, endings[i]) == 0)
            return (size_t)(dot - name);
    }
    return strlen(name);
}

/* Other numbered files, such as "crash.1", are no log's. */
static bool is_log(const char *name, size_t length)
{
    static const char *const endings[] = {"log", "messages", "current"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);
        if (length >= size && memcmp(name + length - size, endings[i], size) == 0)
            return true;
    }
    return false;
}

static struct generation generation_of(const char *name)
{
    size_t end = length_uncompressed(name), stem = end;
    while (stem && (isdigit((unsigned char)name[stem - 1]) || name[stem - 1] == '-'))
        stem--;
    stem -= stem && name[stem - 1] == '.';
    if (!is_log(name, stem) || end - stem < strlen(".1") || isdigit((unsigned char)name[stem]))
        return (struct generation){strlen(name), -1};
    if (end - stem > 1 + NUMBER_DIGITS_MAX)
        return (struct generation){stem, 0, true};
    /* "app.log-1" is more likely one of several workers'. */
    return name[stem] == '.' ? (struct generation){stem, strtol(name + stem + 1, NULL, 10)}
                             : (struct generation){strlen(name), -1};
}

int rotation_compare(const char *one, const char *other)
{
    struct generation first = generation_of(one), second = generation_of(other);
    AUTO_FREE char *stem = alloc_check(strndup(one, first.stem));
    AUTO_FREE char *other_stem = alloc_check(strndup(other, second.stem));
    int order = strverscmp(stem, other_stem);
    order = order ? order : COMPARE(second.number, first.number);
    return order ? order : strverscmp(one, other);
}

static bool are_of_one_log(const char *one, const char *other)
{
    size_t stem = generation_of(one).stem;
    return stem == generation_of(other).stem && memcmp(one, other, stem) == 0;
}

static int compare_paths(const void *one, const void *other)
{
    return rotation_compare(*(char *const *)one, *(char *const *)other);
}

void rotation_sort(char **paths)
{
    for (size_t count; *paths; paths += count) {
        for (count = 1; paths[count] && are_of_one_log(*paths, paths[count]);)
            count++;
        qsort(paths, count, sizeof *paths, compare_paths);
    }
}

bool rotation_follows(const char *path, const char *next)
{
    struct generation older = generation_of(path), newer = generation_of(next);
    if (!are_of_one_log(path, next) || older.number < 0)
        return false;
    if (newer.number < 0)
        return older.number <= 1;
    return older.is_dated ? newer.is_dated && strverscmp(path, next) < 0
                          : !newer.is_dated && newer.number == older.number - 1;
}
