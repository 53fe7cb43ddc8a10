/* The input is a core file. Every file that it names is offered the core itself. */
#include <sys/mman.h>
#include <unistd.h>

#include "backtracer/target/core/core_target.h"
#include "backtracer/target/process.h"
#include "tests/fuzz/fuzz.h"

static void offer_itself(void *owner, struct core_image *image, const char *build_id)
{
    struct core_target *core = owner;
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", core->file.fd);
    fuzz_touch(build_id);
    core_images_offer(&core->images, image, path, image->is_program);
}

static void examine(struct core_target *core)
{
    struct target *target = &core->target;
    CLEANUP(notes_deinit) struct notes notes = {0};
    CLEANUP(threads_deinit) struct threads threads = {0};
    CLEANUP(process_deinit) struct process process;
    process_init(&process, target);
    target->ops->list_threads(target, &threads);
    REQUIRE(threads.count > 0);
    core_target_note_gaps(core, &notes);
    for (size_t i = 0; i < process.map.count; i++) {
        const struct mapping *mapping = &process.map.mappings[i];
        REQUIRE(mapping->start < mapping->end);
        REQUIRE(i == 0 || mapping[-1].end <= mapping->start);
        fuzz_touch(mapping->path);
        char bytes[CACHE_PAGE_SIZE + 1];
        target_read(target, mapping->start, bytes, sizeof bytes);
        uint64_t start = mapping->start;
        uint64_t end = target->ops->find_data(target, &start, mapping->end);
        REQUIRE(mapping->start <= start && start <= end && end <= mapping->end);
        core_target_note_file(core, mapping->start, &notes);
    }
    process_find_all_images(&process);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("core", MFD_CLOEXEC);
    REQUIRE(write(fd, data, size) == (ssize_t)size);
    AUTO_BUFFER struct buffer problem = {0};
    CLEANUP(core_target_deinit) struct core_target core;
    if (core_target_init(&core, fd, 0, (struct core_search){offer_itself, &core}, &problem))
        examine(&core);
    else
        REQUIRE(problem.length > 0);
    return 0;
}
