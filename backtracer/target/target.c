#include "backtracer/target/target.h"

#include <limits.h>
#include <stdio.h>

#include "protocol/messages.h"

int target_open_proc(struct target *target, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", target->proc_directory, name);
    return target->ops->open(target, path);
}

int target_read_proc(struct target *target, const char *name, struct buffer *text, size_t limit)
{
    AUTO_CLOSE int fd = target_open_proc(target, name);
    return fd < 0 ? -fd : buffer_read(text, fd, limit);
}

int target_read_map(struct target *target, struct buffer *text, size_t limit)
{
    AUTO_CLOSE int fd = target->main_map ? target->ops->open(target, target->main_map) : -1;
    int error = fd < 0 ? 0 : buffer_read(text, fd, limit);
    return text->length ? error : target_read_proc(target, "maps", text, limit);
}

bool target_read(struct target *target, uint64_t address, void *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct target_read reads[TARGET_BATCH_MAX];
        size_t count = 0;
        for (; count < TARGET_BATCH_MAX && done < size; count++) {
            size_t part = MIN(size - done, WIRE_READ_MAX);
            reads[count] = (struct target_read){address + done, part, (char *)into + done};
            done += part;
        }
        target->ops->read(target, reads, count);
        for (size_t i = 0; i < count; i++) {
            if (!reads[i].succeeded)
                return false;
        }
    }
    return true;
}
