#include "backtracer/cli/loader.h"

#include <dlfcn.h>

/* If the dynamic linker could find it, then it is in this process too. */
bool loader_accepts(const char *entry)
{
    return dlopen(entry, RTLD_LAZY | RTLD_NOLOAD);
}
