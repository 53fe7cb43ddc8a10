/* libcurl is loaded with dlopen(), which a static program cannot do safely. */
#include "backtracer/cli/send/libcurl.h"

#include "backtracer/cli/command.h"

const struct libcurl *libcurl_load(void)
{
    complain("the bundle cannot send, because a static program cannot load libcurl. Share the "
             "directory with a container or host that has Inquest from 'make deb' or 'make "
             "install', and run 'inquest send' there");
    return NULL;
}
