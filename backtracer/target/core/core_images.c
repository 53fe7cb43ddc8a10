#include "backtracer/target/core/core_images.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"

enum {
    GO_BUILD_ID_NOTE = 4,
    GO_NOTE_SIZE_MAX = 256,
};

struct build_id_text {
    char text[2 * BUILD_ID_MAX + 1];
};

static struct build_id_text build_id_of(const struct image *headers)
{
    struct build_id_text id = {""};
    for (size_t i = 0; headers && i < headers->build_id_size; i++)
        snprintf(id.text + 2 * i, 3, "%02x", headers->build_id[i]);
    return id;
}

static void read_stored(void *core, struct memory_read *reads, size_t count)
{
    for (struct memory_read *read = reads; read < reads + count; read++)
        read->succeeded = core_file_read(core, read->address, read->into, read->size) == read->size;
}

/* FNV-1a. A file that was deleted is not the one that took its place. */
static uint64_t identity_of(const struct core_range *range)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325) + range->deleted;
    for (const char *at = range->path; *at; at++)
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    return hash | UINT64_C(1) << 63;
}

/* A file that is mapped twice starts again at offset 0. So does each segment of a small one. */
static bool continues(const struct core_image *image, const struct core_range *range)
{
    return image->identity == identity_of(range) && (range->offset || !image->last->offset);
}

void core_images_init(struct core_images *images, struct core_file *core, struct core_search search)
{
    *images = (struct core_images){core, search, .stored = page_cache_create(read_stored, core, 1)};
    images->all = alloc_zeroed(core->range_count + 1, sizeof *images->all);
    images->of_range = alloc_zeroed(core->range_count + 1, sizeof *images->of_range);
    struct core_image *image = NULL;
    for (size_t i = 0; i < core->range_count; i++) {
        const struct core_range *range = &core->ranges[i];
        if (!image || !continues(image, range)) {
            image = &images->all[images->count++];
            *image = (struct core_image){range, .identity = identity_of(range), .fd = -1};
        }
        image->last = range;
        image->is_program |= core->program_headers - range->start < range->end - range->start;
        images->of_range[i] = image;
    }
}

void core_images_deinit(struct core_images *images)
{
    for (size_t i = 0; i < images->count; i++)
        close_fd_at(&images->all[i].fd);
    free(images->all);
    free(images->of_range);
    page_cache_destroy(images->stored);
    arena_deinit(&images->arena);
}

/* Code that was mapped again, as V8 does with its builtins, has its headers in the original. */
struct core_image *core_images_of(const struct core_images *images, const struct core_range *range)
{
    struct core_image *image = images->of_range[range - images->core->ranges];
    const struct core_segment *segment = core_file_next_segment(images->core, range->start);
    bool is_code = segment && segment->start < range->end && (segment->flags & PF_X);
    for (size_t i = 0; is_code && image->first->offset && i < images->count; i++) {
        if (images->all[i].identity == image->identity && !images->all[i].first->offset)
            return &images->all[i];
    }
    return image;
}

static void keep_headers(struct core_images *images, struct core_image *image,
                         const struct image *headers)
{
    image->headers = memcpy(arena_alloc(&images->arena, sizeof *headers), headers, sizeof *headers);
}

static void examine(struct core_images *images, struct core_image *image)
{
    struct image headers;
    if (!image->was_examined && !image->first->offset &&
        image_init(&headers, images->stored, image->first->start))
        keep_headers(images, image, &headers);
    image->was_examined = true;
}

struct candidate {
    int fd;
    uint64_t start; /* where it is taken to be mapped */
};

static void read_candidate(void *argument, struct memory_read *reads, size_t count)
{
    const struct candidate *file = argument;
    for (struct memory_read *read = reads; read < reads + count; read++) {
        memset(read->into, 0, read->size);
        read->succeeded =
            pread(file->fd, read->into, read->size, (off_t)(read->address - file->start)) > 0;
    }
}

/* A debug file has the build ID too, and may have the segments, but their bytes are gone. */
static bool has_code(int fd, const Elf64_Ehdr *header)
{
    Elf64_Shdr section;
    for (uint64_t i = 0; i < header->e_shnum; i++) {
        off_t offset = (off_t)(header->e_shoff + i * sizeof section);
        if (pread(fd, &section, sizeof section, offset) == sizeof section &&
            (section.sh_flags & SHF_EXECINSTR))
            return section.sh_type != SHT_NOBITS;
    }
    return true;
}

/* A tool that edits a file, such as patchelf, keeps the build ID and moves the contents. */
static bool has_same_layout(const struct image *loaded, const struct image *file)
{
    for (size_t i = 0; i < loaded->header.e_phnum; i++) {
        const Elf64_Phdr *ours = &loaded->segments[i];
        if (ours->p_type != PT_LOAD || (ours->p_flags & PF_W) || !ours->p_filesz)
            continue;
        const Elf64_Phdr *theirs = image_segment_at(file, file->bias + ours->p_vaddr);
        if (!theirs || theirs->p_vaddr - theirs->p_offset != ours->p_vaddr - ours->p_offset)
            return false;
    }
    return true;
}

/* Older releases of Go write a build ID of their own kind, and no other. */
static bool has_same_go_id(struct page_cache *stored, const struct image *loaded,
                           struct page_cache *file)
{
    const Elf64_Phdr *segment = image_segment(loaded, PT_NOTE);
    struct {
        Elf64_Nhdr header;
        char text[GO_NOTE_SIZE_MAX];
    } ours = {0}, theirs = {0};
    return segment && segment->p_filesz <= sizeof ours &&
           page_cache_read(stored, loaded->bias + segment->p_vaddr, &ours, segment->p_filesz) &&
           page_cache_read(file, loaded->start + segment->p_offset, &theirs, segment->p_filesz) &&
           ours.header.n_type == GO_BUILD_ID_NOTE && strcmp(ours.text, "Go") == 0 &&
           memcmp(&ours, &theirs, sizeof ours) == 0;
}

static bool is_same_build(struct core_images *images, struct core_image *image,
                          const struct image *file, struct page_cache *bytes, bool named)
{
    const struct image *loaded = image->headers;
    if (!loaded)
        return named && file->bias + file->header.e_entry == images->core->entry;
    if (loaded->build_id_size != file->build_id_size ||
        memcmp(loaded->build_id, file->build_id, loaded->build_id_size) != 0 ||
        !has_same_layout(loaded, file))
        return false;
    return loaded->build_id_size || has_same_go_id(images->stored, loaded, bytes) ||
           (named && memcmp(loaded->segments, file->segments, sizeof file->segments) == 0);
}

bool core_images_offer(struct core_images *images, struct core_image *image, const char *path,
                       bool named)
{
    /* The core chooses these paths. Opening a device has effects, as has reading some of /proc. */
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct candidate candidate = {fd, image->first->start};
    struct page_cache *bytes = page_cache_create(read_candidate, &candidate, 1);
    struct image file;
    bool is_image = image_init(&file, bytes, candidate.start) && has_code(fd, &file.header);
    bool matches = is_image && is_same_build(images, image, &file, bytes, named);
    page_cache_destroy(bytes);
    bool is_namesake = strcmp(basename(path), basename(image->first->path)) == 0;
    if (!matches && !image->refused && (named || (is_image && is_namesake)))
        image->refused = arena_string(&images->arena, path);
    if (!matches)
        return false;
    image->headers_are_assumed = !image->headers;
    if (!image->headers)
        keep_headers(images, image, &file);
    image->fd = take_fd(&fd);
    return true;
}

int core_images_file(struct core_images *images, struct core_image *image)
{
    examine(images, image);
    if (!image->was_sought && (image->headers || image->is_program)) {
        image->was_sought = true;
        images->search.run(images->search.owner, image, build_id_of(image->headers).text);
    }
    return image->fd;
}

uint32_t core_images_flags(struct core_images *images, const struct core_range *range)
{
    struct core_image *image = core_images_of(images, range);
    if (image->is_program)
        core_images_file(images, image);
    examine(images, image);
    const struct image *headers = image->headers;
    const Elf64_Phdr *found = NULL;
    bool is_in_place = false;
    /* Two segments can share a page of the file, so the address decides. The later one wins. */
    for (size_t i = 0; headers && i < headers->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        if (segment->p_type != PT_LOAD || range->offset >= segment->p_offset + segment->p_filesz ||
            range->offset + (range->end - range->start) <= segment->p_offset)
            continue;
        bool fits =
            headers->bias + segment->p_vaddr - segment->p_offset == range->start - range->offset;
        if (!found ||
            (fits && (!is_in_place || segment->p_offset < range->offset + CACHE_PAGE_SIZE))) {
            found = segment;
            is_in_place = fits;
        }
    }
    return found ? found->p_flags : 0;
}

size_t core_images_read(struct core_images *images, uint64_t address, void *into, size_t size)
{
    const struct core_range *range = core_file_next_range(images->core, address);
    if (!range || range->start > address)
        return 0;
    uint32_t flags = core_images_flags(images, range);
    const struct core_segment *segment = core_file_next_segment(images->core, address);
    bool is_covered = segment && segment->start <= address;
    if (!flags || (flags & PF_W) || (is_covered && (!segment->flags || (segment->flags & PF_W))))
        return 0;
    size = MIN(size, range->end - address);
    if (segment)
        size = MIN(size, (is_covered ? segment->end : segment->start) - address);
    ssize_t got = pread(core_images_file(images, core_images_of(images, range)), into, size,
                        (off_t)(range->offset + (address - range->start)));
    if (got <= 0)
        return 0;
    /* The rest of the file's last page is mapped as zeros. */
    size = MIN(size, roundup((size_t)got, CACHE_PAGE_SIZE));
    memset((char *)into + got, 0, size - (size_t)got);
    return size;
}

void core_images_explain(const struct core_image *image, struct notes *notes)
{
    const char *path = image->first->path;
    const char *flags =
        image->is_program ? "--executable, --root or --debug-dir" : "--root or --debug-dir";
    struct build_id_text id = build_id_of(image->headers);
    if (image->refused && *id.text && image->fd >= 0)
        notes_add_about(notes, NOTE_DEBUG_FILE_MISMATCH, path,
                        "%s was not used: it is from another build", image->refused);
    if (image->headers_are_assumed)
        notes_add_about(notes, NOTE_FILE_CHANGED, path,
                        "the core lacks the build ID of %s, so the file that was given for it "
                        "could not be checked",
                        path);
    if (image->fd >= 0)
        return;
    notes->incomplete = true;
    if (*id.text)
        notes_add_about(notes, NOTE_FILE_MISSING, path,
                        "%s with build ID %s was not found%s%s%s, and stacks through it may lack "
                        "frames; give it with %s",
                        path, id.text, image->refused ? " (" : "",
                        image->refused ? image->refused : "",
                        image->refused ? " is from another build)" : "", flags);
    else
        notes_add_about(notes, NOTE_FILE_MISSING, path,
                        "%s has no build ID%s, so no file is known to be it, and stacks "
                        "through it may lack frames%s",
                        path, image->headers ? "" : " in what the core holds of it",
                        image->is_program ? "; name its file with --executable" : "");
}
