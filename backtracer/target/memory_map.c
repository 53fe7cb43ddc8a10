#include "backtracer/target/memory_map.h"

#include <string.h>

#include "backtracer/util/alloc.h"

static const char deleted_suffix[] = " (deleted)";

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
    uint64_t device;
    if (!take_number(&line, 16, '-', &mapping->start) ||
        !take_number(&line, 16, ' ', &mapping->end) || !take_permissions(&line, mapping) ||
        !take_number(&line, 16, ' ', &mapping->file_offset) ||
        !take_number(&line, 16, ':', &device) || !take_number(&line, 16, ' ', &device) ||
        !take_number(&line, 10, ' ', &mapping->inode))
        return false;

    char *path = line + strspn(line, " ");
    size_t length = strlen(path);
    size_t suffix_length = strlen(deleted_suffix);
    mapping->deleted =
        length > suffix_length && strcmp(path + length - suffix_length, deleted_suffix) == 0;
    if (mapping->deleted)
        path[length - suffix_length] = '\0';
    restore_newlines(path);
    mapping->path = path;
    return mapping->start < mapping->end;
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
        map->mappings = alloc_grow(map->mappings, &map->capacity, map->count + 1, sizeof mapping);
        map->mappings[map->count++] = previous = mapping;
    }
}

void memory_map_deinit(struct memory_map *map)
{
    free(map->mappings);
    arena_deinit(&map->paths);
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
