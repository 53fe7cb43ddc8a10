#include "backtracer/target/process.h"

#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/code_owner.h"
#include "backtracer/target/procfs.h"

enum {
    /* How many mappings may lie between an image's header and one of its addresses. */
    HEADER_SEARCH_MAX = 64,
};

void process_init(struct process *process, struct target *target)
{
    *process = (struct process){.target = target};
    process_empty_cache(process);
    process->map_error = target->ops->read_map(target, &process->map);
}

void process_empty_cache(struct process *process)
{
    struct target *target = process->target;
    struct page_cache *empty = page_cache_create(target->ops->read, target, target->cache_limit);
    page_cache_destroy(process->memory);
    process->memory = empty;
}

void process_deinit(struct process *process)
{
    for (size_t i = 0; i < process->image_count; i++)
        close_fd_at(&process->images[i]->fd);
    free(process->images);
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

/* `path` is what the loader called it, which the map's absolute path improves on. */
static struct image *add_image(struct process *process, const struct image *found, const char *path)
{
    struct image *image = known_image_at(process, found->start);
    if (image || process->image_count == PROCESS_IMAGES_MAX)
        return image;

    process->images = alloc_grow(process->images, &process->image_capacity,
                                 process->image_count + 1, sizeof *process->images);
    image = memcpy(arena_alloc(&process->arena, sizeof *image), found, sizeof *image);
    const struct target *target = process->target;
    image->mapping = memory_map_find(&process->map, image->start);
    image->is_program = image->start + image->header.e_phoff == target->program_headers;
    if (image->start == target->vdso)
        image->path = "[vdso]";
    else if (image->mapping && image->mapping->inode)
        image->path = image->mapping->path;
    else
        image->path = arena_string(&process->arena, path);
    image->index = process->image_count;
    process->images[process->image_count++] = image;
    return image;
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

/* The dynamic linker's list serves where there is no map, or code was moved to huge pages. */
static void walk_link_map(struct process *process)
{
    if (process->link_map_walked)
        return;
    process->link_map_walked = true;
    add_by_header(process, process->target->vdso, 0);

    const struct image *program = process_program(process);
    struct r_debug debug;
    if (!program ||
        !page_cache_read(process->memory, image_dynamic_value(program, process->memory, DT_DEBUG),
                         &debug, sizeof debug))
        return;
    struct link_map entry = {.l_next = debug.r_map};
    for (size_t i = 0; i < PROCESS_IMAGES_MAX && entry.l_next; i++) {
        if (!page_cache_read(process->memory, (uintptr_t)entry.l_next, &entry, sizeof entry))
            return;
        add_by_header(process, entry.l_addr, (uintptr_t)entry.l_name);
    }
}

struct image *process_image_at(struct process *process, uint64_t address)
{
    struct image *image = known_image_at(process, address);
    if (!image)
        image = find_through_map(process, address);
    if (image || process->link_map_walked)
        return image;
    const struct mapping *mapping = memory_map_find(&process->map, address);
    if (process->map.count && !(mapping && mapping->executable))
        return NULL;
    walk_link_map(process);
    return known_image_at(process, address);
}

struct image *process_libc(struct process *process)
{
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (mapping->executable && code_owner_of_image(mapping->path) == OWNER_LIBC)
            return process_image_at(process, mapping->start);
    }
    return NULL;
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

static bool file_holds(int fd, uint64_t offset, const void *expected, size_t size)
{
    unsigned char found[IMAGE_SEGMENTS_MAX * sizeof(Elf64_Phdr)];
    return pread(fd, found, size, (off_t)offset) == (ssize_t)size &&
           memcmp(found, expected, size) == 0;
}

static bool is_loaded_file(const struct image *image, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    if (image->build_id_size)
        return file_holds(fd, image->build_id_file_offset, image->build_id, image->build_id_size);

    /* A rebuild can have the very same headers. Layered file systems can change an inode number. */
    if (image->mapping && image->mapping->deleted && image->mapping->inode != status.st_ino)
        return false;
    return file_holds(fd, 0, &image->header, sizeof image->header) &&
           file_holds(fd, image->header.e_phoff, image->segments,
                      image->header.e_phnum * sizeof(Elf64_Phdr));
}

static void consider(struct image *image, int candidate)
{
    AUTO_CLOSE int fd = candidate;
    if (is_loaded_file(image, fd))
        image->fd = take_fd(&fd);
}

int image_file(struct image *image, struct target *target)
{
    if (!image->file_was_sought && strchr(image->path, '/')) {
        consider(image, target->ops->open(target, image->path));
        if (image->fd < 0 && image->is_program)
            consider(image, procfs_open(target, "exe")); /* it outlasts a deletion and a chroot */
    }
    image->file_was_sought = true;
    return image->fd;
}
