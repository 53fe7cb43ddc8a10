#include "runtime-hook/recorder/entry/allocator.h"

#include "runtime-hook/recorder/base/exports.h"

struct allocator allocator;

static struct range image_around(uintptr_t address)
{
    struct loaded_image image;
    return images_find(address, &image) ? image.range : (struct range){0};
}

void allocator_init(uintptr_t malloc_address)
{
    const struct link_map *first = exports_first_image();
    allocator.recorder = image_around((uintptr_t)allocator_init);
    allocator.loader = image_around(exports_search(first, "_rtld_global").address);
    struct range library = image_around(malloc_address);
    if (!range_has(library, exports_search(first, "__errno_location").address))
        allocator.library = library;
}
