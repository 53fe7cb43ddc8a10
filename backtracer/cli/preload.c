#include "backtracer/cli/preload.h"

#include <errno.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/buffer.h"
#include "backtracer/cli/command.h"

/* The dynamic linker splits LD_PRELOAD at these, and knows no escape. */
static const char separators[] = ": ";

/* Two copies of the hook in one process would each take the other for the program's handler. */
static void add_other_libraries(struct buffer *list, const char *own_name)
{
    const char *inherited = getenv("LD_PRELOAD");
    AUTO_FREE char *copy = alloc_string(inherited ? inherited : "");
    char *rest = copy;
    for (const char *library; (library = strsep(&rest, separators));) {
        if (*library && strcmp(basename(library), own_name) != 0)
            buffer_format(list, ":%s", library);
    }
}

/* LD_LIBRARY_PATH may hold spaces, so such a library is preloaded by its bare name. */
static bool add_to_library_path(const char *library)
{
    const char *inherited = getenv("LD_LIBRARY_PATH");
    bool has_others = inherited && *inherited;
    int directory_length = (int)(basename(library) - library) - 1;
    AUTO_FREE char *list = alloc_format("%s%s%.*s", has_others ? inherited : "",
                                        has_others ? ":" : "", directory_length, library);
    return setenv("LD_LIBRARY_PATH", list, true) == 0;
}

static bool complain_of_environment(void)
{
    complain("cannot set the environment: %s", strerror(errno));
    return false;
}

/* It goes before whatever is preloaded already, such as an allocator. */
static bool preload(const char *role, const char *name, bool prefers_musl)
{
    AUTO_FREE char *usual_name = alloc_format("lib/%s", name);
    AUTO_FREE char *musl_name = alloc_format("lib/musl/%s", name);
    AUTO_FREE char *usual = installed_path(usual_name);
    AUTO_FREE char *for_musl = installed_path(musl_name);
    const char *library = prefers_musl && access(for_musl, R_OK) == 0 ? for_musl : usual;
    if (access(library, R_OK) != 0) {
        complain("cannot read the %s, %s: %s", role, library, strerror(errno));
        return false;
    }
    if (strchr(library, ':')) {
        complain("cannot preload %s: the dynamic linker takes no path with a colon", library);
        return false;
    }

    bool has_space = strchr(library, ' ');
    AUTO_BUFFER struct buffer list = {0};
    buffer_add(&list, has_space ? basename(library) : library);
    add_other_libraries(&list, basename(library));
    if ((has_space && !add_to_library_path(library)) || setenv("LD_PRELOAD", list.bytes, true) != 0)
        return complain_of_environment();
    return true;
}

bool preload_hook(const char *options, bool prefers_musl)
{
    if (!preload("hook", "libinquest.so", prefers_musl))
        return false;
    if ((*options || getenv("INQUEST")) && setenv("INQUEST", options, true) != 0)
        return complain_of_environment();
    return true;
}

bool preload_recorder(bool prefers_musl)
{
    return preload("allocation recorder", "libinquest-allocations.so", prefers_musl);
}
