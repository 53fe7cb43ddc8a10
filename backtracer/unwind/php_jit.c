#include "backtracer/unwind/php_jit.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"
#include "backtracer/unwind/guess.h"

enum {
    /* Any one place in the function may be in an epilogue, where the frame is smaller. */
    PROBES = 3,
    PROBE_DISTANCE = 1024,
};

/* OPcache's memory is shared between workers, and the kernel gives such memory this name. */
static bool is_in_opcache(struct process *process, uint64_t address)
{
    const struct mapping *mapping = memory_map_find(&process->map, address);
    return mapping && mapping->shared && strcmp(mapping->path, "/dev/zero") == 0;
}

struct registers php_jit_leave_interpreter(struct memory_cfi *cfi, uint64_t interpreter,
                                           const struct registers *frame)
{
    struct registers best = {0};
    for (uint64_t i = 1; interpreter && i <= PROBES; i++) {
        uint64_t place = interpreter + i * PROBE_DISTANCE;
        struct registers found = *frame;
        if (memory_cfi_function_start(cfi, place) == interpreter &&
            memory_cfi_step(cfi, place, frame, &found) == STEP_FOUND_CALLER &&
            found.values[arch.sp] > best.values[arch.sp])
            best = found;
    }
    return best;
}

bool php_jit_step(struct process *process, struct memory_cfi *cfi, const struct registers *frame,
                  struct registers *caller)
{
    const struct image *php =
        is_in_opcache(process, frame->values[arch.pc]) ? process_program(process) : NULL;
    if (!php)
        return false;
    struct registers found = php_jit_leave_interpreter(
        cfi, image_exports_find(php, process->memory, "execute_ex"), frame);
    uint64_t address = arch.strip_signature(found.values[arch.pc]);
    if (!found.known || process_image_at(process, address) != php ||
        !guess_is_return_address(process, address))
        return false;
    *caller = found;
    return true;
}
