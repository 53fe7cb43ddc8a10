#include "backtracer/target/core/core_map.h"

#include <string.h>

#include "backtracer/base/alloc.h"

static void add(struct memory_map *map, struct mapping mapping, uint32_t flags)
{
    mapping.readable = flags & PF_R;
    mapping.writable = flags & PF_W;
    mapping.executable = flags & PF_X;
    memory_map_append(map, mapping);
}

static void add_range(struct memory_map *map, struct core_images *images,
                      const struct core_range *range)
{
    const struct core_segment *segment = core_file_next_segment(images->core, range->start);
    uint32_t flags =
        segment && segment->start < range->end ? segment->flags : core_images_flags(images, range);
    add(map,
        (struct mapping){
            range->start,
            range->end,
            range->offset,
            .inode = core_images_of(images, range)->identity,
            .path = range->path,
            .deleted = range->deleted,
            /* These are how the kernel names anonymous memory that is shared. */
            .shared = strcmp(range->path, "/dev/zero") == 0 || !strncmp(range->path, "/SYSV", 5),
        },
        flags                                    ? flags
        : segment && segment->start < range->end ? 0
                                                 : PF_R);
}

static struct mapping *label(struct memory_map *map, uint64_t address, const char *name)
{
    size_t index = memory_map_search(map, address);
    if (!address || !memory_map_find(map, address) || *map->mappings[index].path)
        return NULL;
    map->mappings[index].path = name;
    return &map->mappings[index];
}

void core_map_build(struct memory_map *map, struct core_images *images, uint64_t program_break)
{
    const struct core_file *core = images->core;
    if (core->map_text) {
        AUTO_FREE char *text = alloc_string(core->map_text);
        memory_map_parse(map, text);
        return;
    }
    for (uint64_t at = 0;; at = map->mappings[map->count - 1].end) {
        const struct core_segment *segment = core_file_next_segment(core, at);
        const struct core_range *range = core_file_next_range(core, at);
        if (!segment && !range)
            break;
        uint64_t start = segment ? MAX(at, segment->start) : UINT64_MAX;
        if (range && range->start <= start)
            add_range(map, images, range);
        else if (segment)
            add(map,
                (struct mapping){start, MIN(segment->end, range ? range->start : UINT64_MAX),
                                 .path = ""},
                segment->flags);
    }
    label(map, core->vdso, "[vdso]");
    label(map, core->executable_name, "[stack]");
    /* A fork splits the heap's mapping. The one right after a file's is an image's variables. */
    struct mapping *heap = program_break ? label(map, program_break - 1, "[heap]") : NULL;
    while (heap && heap - map->mappings >= 2 && heap[-1].end == heap->start && heap[-1].writable &&
           !(heap[-2].inode && heap[-2].end == heap[-1].start))
        heap = label(map, heap[-1].start, "[heap]");
}
