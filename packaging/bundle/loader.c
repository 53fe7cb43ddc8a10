#include "backtracer/cli/loader.h"

#include <string.h>
#include <unistd.h>

/* A static program has no dynamic linker to ask, and cannot tell where it would find a name. */
bool loader_accepts(const char *entry)
{
    return !strchr(entry, '/') || access(entry, R_OK) == 0;
}
