#include "backtracer/target/memory/memory_map.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "backtracer/base/alloc.h"

static bool take_number(char **text, int base, char separator, uint64_t *number)
{
    char *end;
    *number = strtoull(*text, &end, base);
    if (end == *text || (*end && *end != separator))
        return false;
    *text = *end ? end + 1 : end;
    return true;
}

static bool take_permissions(char **text, struct mapping *mapping)
{
    const char *flags = strsep(text, " ");
    if (!*text || strlen(flags) != strlen("rwxp"))
        return false;
    mapping->readable = flags[0] == 'r';
    mapping->writable = flags[1] == 'w';
    mapping->executable = flags[2] == 'x';
    mapping->shared = flags[3] == 's';
    return true;
}

/* The kernel escapes a newline in a path, and nothing else. */
static void restore_newlines(char *path)
{
    static const char escape[] = "\\012";
    char *out = path;
    for (const char *in = path; *in; out++) {
        bool escaped = *in == '\\' && strncmp(in, escape, strlen(escape)) == 0;
        *out = escaped ? '\n' : *in;
        in += escaped ? strlen(escape) : 1;
    }
    *out = '\0';
}

static bool parse_line(char *line, struct mapping *mapping)
{
    uint64_t major, minor;
    if (!take_number(&line, 16, '-', &mapping->start) ||
        !take_number(&line, 16, ' ', &mapping->end) || !take_permissions(&line, mapping) ||
        !take_number(&line, 16, ' ', &mapping->file_offset) ||
        !take_number(&line, 16, ':', &major) || !take_number(&line, 16, ' ', &minor) ||
        !take_number(&line, 10, ' ', &mapping->inode))
        return false;

    mapping->device = makedev(major, minor);
    char *path = line + strspn(line, " ");
    size_t length = strlen(path);
    size_t suffix_length = strlen(DELETED_SUFFIX);
    mapping->deleted =
        length > suffix_length && strcmp(path + length - suffix_length, DELETED_SUFFIX) == 0;
    if (mapping->deleted)
        path[length - suffix_length] = '\0';
    restore_newlines(path);
    mapping->path = path;
    return mapping->start < mapping->end;
}

void memory_map_append(struct memory_map *map, struct mapping mapping)
{
    map->mappings = alloc_grow(map->mappings, &map->capacity, map->count + 1, sizeof mapping);
    map->mappings[map->count++] = mapping;
}

void memory_map_parse(struct memory_map *map, char *text)
{
    struct mapping previous = {.path = ""};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping = {0};
        if (!parse_line(line, &mapping) || mapping.start < previous.end)
            continue;
        if (!*mapping.path)
            mapping.path = "";
        else if (strcmp(mapping.path, previous.path) == 0)
            mapping.path = previous.path;
        else
            mapping.path = arena_string(&map->paths, mapping.path);
        memory_map_append(map, mapping);
        previous = mapping;
    }
}

void memory_map_deinit(struct memory_map *map)
{
    free(map->mappings);
    arena_deinit(&map->paths);
}

static int compare_spans(const void *left, const void *right)
{
    return COMPARE(((const struct guarded_span *)left)->start,
                   ((const struct guarded_span *)right)->start);
}

/* Appends what lies below `end` of `rest`, with the properties of `part`. */
static void cut_off(struct memory_map *map, struct mapping *rest, struct mapping part, uint64_t end)
{
    part.start = rest->start;
    part.end = rest->start = MIN(end, rest->end);
    if (part.start < part.end)
        memory_map_append(map, part);
}

static void cut_off_span(struct memory_map *map, struct mapping *rest, struct guarded_span span)
{
    if (!rest->readable || rest->inode || span.start < rest->start ||
        span.guard_end <= span.start || span.end < span.guard_end)
        return;
    struct mapping stack = *rest;
    stack.may_hide_guards = false;
    rest->may_hide_guards = true;
    cut_off(map, rest, *rest, span.start);
    cut_off(map, rest, (struct mapping){.path = rest->path, .is_hidden_guard = true},
            span.guard_end);
    cut_off(map, rest, stack, span.end);
}

void memory_map_add_guards(struct memory_map *map, struct guarded_span *spans, size_t count)
{
    if (!count)
        return;
    qsort(spans, count, sizeof *spans, compare_spans);
    struct memory_map split = {.paths = map->paths};
    for (size_t i = 0, next = 0; i < map->count; i++) {
        struct mapping rest = map->mappings[i];
        for (; next < count && spans[next].start < rest.end; next++)
            cut_off_span(&split, &rest, spans[next]);
        cut_off(&split, &rest, rest, rest.end);
    }
    free(map->mappings);
    *map = split;
}

size_t memory_map_search(const struct memory_map *map, uint64_t address)
{
    size_t low = 0;
    size_t high = map->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (map->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct mapping *memory_map_find(const struct memory_map *map, uint64_t address)
{
    size_t index = memory_map_search(map, address);
    if (index == map->count || map->mappings[index].start > address)
        return NULL;
    return &map->mappings[index];
}
