#include "backtracer/target/process.h"

#include <limits.h>
#include <link.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/code_owner.h"

enum {
    /* How many mappings may lie between an image's header and one of its addresses. */
    HEADER_SEARCH_MAX = 64,
    NAMESPACES_MAX = 16, /* as in glibc */
    READ_PAGES_MAX = 1 << 16,
};

void process_init(struct process *process, struct target *target)
{
    *process = (struct process){.target = target};
    process_empty_cache(process);
    process->map_error = target->ops->read_map(target, &process->map);
}

static void log_read(struct process *process, const struct memory_read *read)
{
    const struct mapping *mapping = memory_map_find(&process->map, read->address);
    if (!mapping || (mapping->inode && !mapping->writable))
        return;
    for (size_t at = 0; at < read->size && process->read_page_count < READ_PAGES_MAX;
         at += CACHE_PAGE_SIZE) {
        process->read_pages = alloc_grow(process->read_pages, &process->read_page_capacity,
                                         process->read_page_count + 1, sizeof *process->read_pages);
        process->read_pages[process->read_page_count++] = read->address + at;
    }
}

/*
 * We can stop waiting for the hook, but not for a read of our own, and a file system can hang. The
 * hook's is the one that we were most likely just loaded from.
 */
static bool may_hang(const struct process *process, const struct mapping *mapping)
{
    if (!mapping->inode)
        return false;
    const struct mapping *hook = memory_map_find(&process->map, process->target->hook.code);
    return !hook || hook->device != mapping->device;
}

/* Returns how many of the first reads it has done, with one call. */
static size_t read_from_file(struct process *process, struct memory_read *reads, size_t count)
{
    struct target *target = process->target;
    const struct mapping *mapping = memory_map_find(&process->map, reads->address);
    /* A shared mapping could be a device's. */
    if (!mapping || !mapping->readable || mapping->shared || may_hang(process, mapping))
        return 0;
    size_t run = 0, size = 0;
    while (run < count && reads[run].address == reads->address + size &&
           reads[run].into == (char *)reads->into + size &&
           reads[run].size <= mapping->end - reads[run].address)
        size += reads[run++].size;
    int fd = target->ops->memory_file(target);
    if (fd < 0 || pread(fd, reads->into, size, (off_t)reads->address) != (ssize_t)size)
        return 0;
    for (size_t i = 0; i < run; i++)
        reads[i].succeeded = true;
    return run;
}

static void read_for_cache(void *argument, struct memory_read *reads, size_t count)
{
    struct process *process = argument;
    const struct target_ops *ops = process->target->ops;
    size_t done = 0;
    for (size_t run = 1; ops->memory_file && run && done < count; done += run)
        run = read_from_file(process, reads + done, count - done);
    if (done < count)
        ops->read(process->target, reads + done, count - done);
    for (size_t i = 0; process->logs_reads && i < count; i++) {
        if (reads[i].succeeded)
            log_read(process, &reads[i]);
    }
}

void process_empty_cache(struct process *process)
{
    struct page_cache *empty =
        page_cache_create(read_for_cache, process, process->target->cache_limit);
    page_cache_destroy(process->memory);
    process->memory = empty;
}

void process_deinit(struct process *process)
{
    for (size_t i = 0; i < process->image_count; i++)
        close_fd_at(&process->images[i]->fd);
    free(process->images);
    free(process->read_pages);
    arena_deinit(&process->arena);
    memory_map_deinit(&process->map);
    page_cache_destroy(process->memory);
}

static struct image *known_image_at(struct process *process, uint64_t address)
{
    if (process->last_found && image_segment_at(process->last_found, address))
        return process->last_found;
    for (size_t i = 0; i < process->image_count; i++) {
        struct image *image = process->images[i];
        if (address >= image->start && address < image->end && image_segment_at(image, address))
            return process->last_found = image;
    }
    return NULL;
}

static bool read_image(struct process *process, struct image *image, uint64_t start)
{
    bool is_image = image_init(image, process->memory, start);
    if (image->has_too_many_segments)
        process->refused_image = start;
    return is_image;
}

static struct image *keep_image(struct process *process, const struct image *found)
{
    process->images = alloc_grow(process->images, &process->image_capacity,
                                 process->image_count + 1, sizeof *process->images);
    struct image *image = memcpy(arena_alloc(&process->arena, sizeof *image), found, sizeof *image);
    image->index = process->image_count;
    return process->images[process->image_count++] = image;
}

/* Code that was moved to huge pages may have taken the header along, so the data is asked first. */
static struct mapping find_file(const struct image *image, const struct memory_map *map)
{
    for (size_t i = image->header.e_phnum; i-- > 0;) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !segment->p_filesz)
            continue;
        uint64_t address = image->bias + segment->p_vaddr;
        const struct mapping *mapping = memory_map_find(map, address);
        if (mapping && mapping->inode &&
            mapping->file_offset + (address - mapping->start) == segment->p_offset)
            return *mapping;
    }
    return (struct mapping){0};
}

/* `path` is what the loader called it, which the map's absolute path improves on. */
static struct image *add_image(struct process *process, const struct image *found, const char *path)
{
    struct image *image = known_image_at(process, found->start);
    if (image || process->image_count == PROCESS_IMAGES_MAX)
        return image;

    struct image described = *found;
    const struct target *target = process->target;
    described.file = find_file(found, &process->map);
    described.is_program = found->start + found->header.e_phoff == target->program_headers;
    if (found->start == target->vdso)
        described.path = "[vdso]";
    else if (described.file.inode)
        described.path = described.file.path;
    else
        described.path = arena_string(&process->arena, path);
    return keep_image(process, &described);
}

/*
 * An ELF file that was only mapped as data has a header too, and lld maps a small file's first
 * page once for each segment. The real header is the one that has its code where it says.
 */
static bool agrees_with_map(const struct image *image, const struct memory_map *map, uint64_t inode)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uint64_t address = image->bias + segment->p_vaddr;
        const struct mapping *code = memory_map_find(map, address);
        return code && code->executable && code->inode == inode &&
               code->file_offset + (address - code->start) == segment->p_offset;
    }
    return false;
}

static struct image *find_through_map(struct process *process, uint64_t address)
{
    const struct mapping *mapping = memory_map_find(&process->map, address);
    if (!mapping)
        return NULL;
    /* Zero-initialised data continues in an anonymous mapping after the file's last. */
    size_t index = (size_t)(mapping - process->map.mappings);
    if (!mapping->inode && index && mapping[-1].end == mapping->start && !mapping->executable)
        index--;
    uint64_t inode = process->map.mappings[index].inode;
    if (!inode && strcmp(mapping->path, "[vdso]") != 0)
        return NULL;

    for (size_t back = 0; back <= MIN(index, HEADER_SEARCH_MAX); back++) {
        const struct mapping *header = &process->map.mappings[index - back];
        struct image image;
        /* Reading a shared mapping could be reading a device. */
        if (header->inode == inode && !header->file_offset && !header->shared &&
            read_image(process, &image, header->start) &&
            agrees_with_map(&image, &process->map, inode) && image_segment_at(&image, address))
            return add_image(process, &image, header->path);
        if (!inode)
            break;
    }
    return NULL;
}

static struct image *add_by_header(struct process *process, uint64_t start, uint64_t name_address)
{
    struct image image;
    char name[PATH_MAX];
    if (!start || !read_image(process, &image, start))
        return NULL;
    page_cache_read_string(process->memory, name_address, name, sizeof name);
    return add_image(process, &image, name);
}

struct image *process_program(struct process *process)
{
    const struct target *target = process->target;
    uint64_t headers = target->program_headers;
    struct image *image = known_image_at(process, headers);
    if (!image)
        image = find_through_map(process, headers);
    if (!image)
        image =
            add_by_header(process, headers - headers % CACHE_PAGE_SIZE, target->executable_name);
    return image;
}

static void walk_namespace(struct process *process, struct link_map *first, bool is_main)
{
    struct link_map entry = {.l_next = first};
    for (size_t i = 0; i < PROCESS_IMAGES_MAX && entry.l_next; i++) {
        if (!page_cache_read(process->memory, (uintptr_t)entry.l_next, &entry, sizeof entry))
            return;
        struct image *image = add_by_header(process, entry.l_addr, (uintptr_t)entry.l_name);
        if (image)
            image->is_linked |= is_main;
    }
}

/* The dynamic linker's list serves where there is no map, or code was moved to huge pages. */
static void walk_link_map(struct process *process)
{
    if (process->link_map_walked)
        return;
    process->link_map_walked = true;
    add_by_header(process, process->target->vdso, 0);

    const struct image *program = process_program(process);
    uint64_t address = program ? image_dynamic_value(program, process->memory, DT_DEBUG) : 0;
    struct r_debug debug;
    for (int i = 0; i < NAMESPACES_MAX && address &&
                    page_cache_read(process->memory, address, &debug, sizeof debug);
         i++) {
        walk_namespace(process, debug.r_map, i == 0);
        /* From version 2, the address of the next namespace's record follows. */
        if (debug.r_version < 2 ||
            !page_cache_read_word(process->memory, address + sizeof debug, &address))
            return;
    }
}

/* The image that the loader made of the file behind `mapping`. */
static struct image *find_original(struct process *process, const struct mapping *mapping)
{
    for (size_t i = 0; i < process->image_count; i++) {
        struct image *image = process->images[i];
        if (!image->original && mapping_shares_file(&image->file, mapping))
            return image;
    }
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *header = &process->map.mappings[i];
        struct image *image = mapping_shares_file(header, mapping) && !header->file_offset
                                  ? find_through_map(process, header->start)
                                  : NULL;
        if (image)
            return image;
    }
    return NULL;
}

/* V8 maps its builtins once more from their file, within reach of the code that it generates. */
static struct image *find_remapped(struct process *process, uint64_t address)
{
    const struct mapping *mapping = memory_map_find(&process->map, address);
    if (!mapping || !mapping->executable || !mapping->inode ||
        mapping->start == process->not_remapped)
        return NULL;
    struct image *original = find_original(process, mapping);
    struct image image;
    bool is_remapped = original && image_init_remapped(&image, original, mapping) &&
                       image.bias != original->bias && process->image_count < PROCESS_IMAGES_MAX;
    /* Images are told apart by their starts, and this one's is only where a header would be. */
    const struct mapping *there = is_remapped ? memory_map_find(&process->map, image.start) : NULL;
    if (there && there->start == image.start && !mapping_shares_file(there, mapping)) {
        const struct image *other = find_through_map(process, image.start);
        is_remapped = !other || other->start != image.start;
    }
    if (!is_remapped) {
        process->not_remapped = mapping->start;
        return NULL;
    }
    return image_segment_at(&image, address) ? keep_image(process, &image) : NULL;
}

struct image *process_image_at(struct process *process, uint64_t address)
{
    struct image *image = known_image_at(process, address);
    if (!image)
        image = find_through_map(process, address);
    if (image)
        return image;
    const struct mapping *mapping = memory_map_find(&process->map, address);
    if (process->map.count && !(mapping && mapping->executable))
        return NULL;
    if (!process->link_map_walked) {
        walk_link_map(process);
        image = known_image_at(process, address);
    }
    return image ? image : find_remapped(process, address);
}

struct image *process_libc(struct process *process)
{
    struct image *found = NULL;
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (!mapping->executable || code_owner_of_image(mapping->path) != OWNER_LIBC)
            continue;
        struct image *image = process_image_at(process, mapping->start);
        if (!image || image->original || image == found)
            continue;
        if (found)
            walk_link_map(process);
        if (!found || (image->is_linked && !found->is_linked))
            found = image;
    }
    return found;
}

void process_find_all_images(struct process *process)
{
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (mapping->inode && !mapping->file_offset)
            process_image_at(process, mapping->start);
    }
    walk_link_map(process);
}

bool process_is_executable(struct process *process, uint64_t address)
{
    if (process->map.count) {
        const struct mapping *mapping = memory_map_find(&process->map, address);
        return mapping && mapping->executable;
    }
    const struct image *image = process_image_at(process, address);
    return image && (image_segment_at(image, address)->p_flags & PF_X);
}
