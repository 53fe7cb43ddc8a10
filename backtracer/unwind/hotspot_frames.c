#include "backtracer/unwind/hotspot_frames.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/hotspot/frame.h"

/* By its name, since other JITs should not pay for a search of every image's exports. */
static const struct image *find_jvm(struct process *process)
{
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (mapping->path && strstr(mapping->path, "/libjvm.so"))
            return process_image_at(process, mapping->start);
    }
    return NULL;
}

bool hotspot_frames_step(struct hotspot_frames *frames, struct process *process,
                         const struct unwind_cursor *frame, struct unwind_cursor *caller)
{
    if (!frames->was_sought) {
        frames->was_sought = true;
        const struct image *image = find_jvm(process);
        frames->is_open = image && hotspot_open(&frames->vm, process->memory, image);
    }
    if (!frames->is_open)
        return false;
    frames->vm.memory = process->memory; /* the cache may have been replaced */
    struct java_frame java = hotspot_frame_from(&frames->vm, &frame->registers, frame->kind);
    if (!hotspot_frame_step(&frames->vm, &java))
        return false;
    caller->registers = (struct registers){0}; /* Java code preserves no other */
    registers_set(&caller->registers, arch.pc, java.pc);
    registers_set(&caller->registers, arch.sp, java.sp);
    registers_set(&caller->registers, arch.fp, java.fp);
    return true;
}
