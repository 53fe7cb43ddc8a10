#include "backtracer/target/memory/glibc_version.h"

#include <stdlib.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"

struct glibc_version glibc_version_of(const struct image *libc, struct page_cache *memory)
{
    struct glibc_version version = {""};
    uint64_t text;
    if (getter_evaluate(memory, image_exports_find(libc, memory, "gnu_get_libc_version"), 0, &text))
        page_cache_read_string(memory, text, version.text, sizeof version.text);
    if (strncmp(version.text, "2.", 2) == 0)
        version.minor = strtol(version.text + 2, NULL, 10);
    return version;
}
