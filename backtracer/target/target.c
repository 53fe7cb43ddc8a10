#include "backtracer/target/target.h"

bool target_read(struct target *target, uint64_t address, void *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct memory_read reads[MEMORY_BATCH_MAX];
        size_t count = 0;
        for (; count < MEMORY_BATCH_MAX && done < size; count++) {
            size_t part = MIN(size - done, MEMORY_READ_MAX);
            reads[count] = (struct memory_read){address + done, part, (char *)into + done};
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
