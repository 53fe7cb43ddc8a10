#include "backtracer/inspect/debug_frames.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "backtracer/base/guard.h"
#include "backtracer/snapshot/snapshot.h"
#include "backtracer/symbols/child.h"
#include "backtracer/symbols/elf/section.h"
#include "backtracer/symbols/find/debug_search.h"
#include "backtracer/symbols/pool/symbolizer.h"

enum {
    TIME_PERCENT = 25, /* of what is left for unwinding */
    MEMORY_DIVISOR = 4,
    SECTION_SIZE_MAX = 256 << 20,
};

struct frame_search {
    struct report_image image;
    struct symbol_settings settings;
    size_t size_max;
    int fd;
};

/* Its size goes first, so that the parent can tell a whole section from a part. */
static bool send_from(const struct frame_search *wanted, const struct elf_file *file)
{
    struct section section = section_open(file, "frame");
    if (!section.size || section.size > wanted->size_max)
        return false;
    struct reader bytes = section_load_all(&section);
    FILE *pipe = bytes.left ? fdopen(wanted->fd, "w") : NULL;
    if (!pipe)
        return false;
    fwrite(&bytes.left, sizeof bytes.left, 1, pipe);
    fwrite(bytes.at, 1, bytes.left, pipe);
    fclose(pipe);
    return true;
}

/* Its notes are dropped: the symbols stage will meet the same files. */
static void find_and_send(void *argument)
{
    const struct frame_search *wanted = argument;
    struct results notes = {.fd = -1};
    struct cache_entry entry = {0};
    struct debug_search search = {.image = &wanted->image,
                                  .directories = wanted->settings.debug_directories,
                                  .results = &notes,
                                  .cached = &entry};
    struct elf_file own = {0}, cached = {0}, separate = {0};
    if (wanted->image.fd >= 0 && debug_search_image(&search, &own) && send_from(wanted, &own))
        return;
    cache_entry_open(&entry, wanted->settings.cache, wanted->image.build_id, &notes);
    if (cache_entry_member(&entry, CACHE_DEBUG_FILE, 0, &cached) && send_from(wanted, &cached))
        return;
    entry = (struct cache_entry){0};
    if (!elf_file_has_dwarf(&own) && debug_search_separate(&search, &own, &separate))
        send_from(wanted, &separate);
}

static bool receive(int fd, void *into, size_t size, struct deadline deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = deadline_wait(deadline, fd, POLLIN)
                            ? TEMP_FAILURE_RETRY(read(fd, (char *)into + done, size - done))
                            : 0;
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static void receive_section(int fd, size_t size_max, struct deadline deadline,
                            struct buffer *section)
{
    size_t size;
    if (!receive(fd, &size, sizeof size, deadline) || size > size_max)
        return;
    buffer_pad(section, size);
    if (!receive(fd, section->bytes, size, deadline))
        buffer_truncate(section, 0);
}

void debug_frames_load(void *context, struct image *image, struct buffer *section)
{
    struct snapshot *snapshot = context;
    struct target *target = snapshot->process.target;
    struct deadline deadline = deadline_share(snapshot->deadline, TIME_PERCENT);
    char build_id[BUILD_ID_TEXT_SIZE];
    build_id_format(build_id, reader_over(image->build_id, image->build_id_size));
    struct frame_search wanted = {
        .image = {.path = image->path,
                  .build_id = *build_id ? build_id : NULL,
                  .fd = image_file(image, target),
                  .is_foreign = target->is_foreign,
                  .root = target->root},
        .settings = symbol_settings_for(snapshot->options, deadline),
        .size_max = MIN(SECTION_SIZE_MAX, snapshot->memory_left / MEMORY_DIVISOR),
    };
    pid_t child = child_fork(&wanted.fd);
    if (child < 0)
        return;
    if (child == 0)
        _exit(guard_run(find_and_send, &wanted) != GUARD_FINISHED);
    receive_section(wanted.fd, wanted.size_max, deadline, section);
    close(wanted.fd);
    child_stop(child);
    snapshot->memory_left = less_or_zero(snapshot->memory_left, section->length);
    if (!section->length && deadline_passed(deadline))
        notes_add(snapshot->notes, NOTE_DEADLINE,
                  "there was no time to look for the unwind tables of %s in its debug file",
                  image->path);
}
