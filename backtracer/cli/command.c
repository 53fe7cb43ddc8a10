#include "backtracer/cli/command.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/text/escape.h"

void complain(const char *format, ...)
{
    char message[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    AUTO_BUFFER struct buffer escaped = {0};
    escape_for_terminal(&escaped, message);
    fprintf(stderr, "inquest: %s\n", escaped.bytes);
}

char *installed_path(const char *relative)
{
    /* AT_EXECFN needs no /proc, but names the script if we are its interpreter. */
    char prefix[PATH_MAX] = "";
    if (!realpath("/proc/self/exe", prefix) &&
        !realpath((const char *)getauxval(AT_EXECFN), prefix))
        *prefix = '\0';
    for (int level = 0; level < 2 && strrchr(prefix, '/'); level++)
        *strrchr(prefix, '/') = '\0';
    return alloc_format("%s/%s", prefix, relative);
}
