#include "backtracer/cli/send/libcurl.h"

#include <dlfcn.h>
#include <stdbool.h>

#include "backtracer/cli/command.h"

#define FIND(name) is_whole = is_whole && (curl.name = dlsym(library, "curl_" #name))

const struct libcurl *libcurl_load(void)
{
    static struct libcurl curl;
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    bool is_whole = library != NULL;
    LIBCURL_FUNCTIONS(FIND);
    if (!is_whole)
        complain("sending needs libcurl 7.66 or later (%s); on Debian or Ubuntu: "
                 "apt-get install libcurl4 ca-certificates",
                 dlerror());
    return is_whole ? &curl : NULL;
}
