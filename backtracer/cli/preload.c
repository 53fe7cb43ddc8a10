#include "backtracer/cli/preload.h"

#include <errno.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/buffer.h"
#include "backtracer/cli/command.h"

/* The dynamic linker splits LD_PRELOAD at these, and knows no escape. */
static const char separators[] = ": ";

/* Two copies of the hook in one process would each take the other for the program's handler. */
static void add_other_libraries(struct buffer *list, const char *hook_name)
{
    const char *inherited = getenv("LD_PRELOAD");
    AUTO_FREE char *copy = alloc_string(inherited ? inherited : "");
    char *rest = copy;
    for (const char *library; (library = strsep(&rest, separators));) {
        if (*library && strcmp(basename(library), hook_name) != 0)
            buffer_format(list, ":%s", library);
    }
}

/* LD_LIBRARY_PATH may hold spaces, so such a hook is preloaded by its bare name. */
static bool add_to_library_path(const char *hook)
{
    const char *inherited = getenv("LD_LIBRARY_PATH");
    bool has_others = inherited && *inherited;
    int directory_length = (int)(basename(hook) - hook) - 1;
    AUTO_FREE char *list = alloc_format("%s%s%.*s", has_others ? inherited : "",
                                        has_others ? ":" : "", directory_length, hook);
    return setenv("LD_LIBRARY_PATH", list, true) == 0;
}

bool preload_hook(const char *options, bool prefers_musl)
{
    AUTO_FREE char *usual = installed_path("lib/libinquest.so");
    AUTO_FREE char *for_musl = installed_path("lib/musl/libinquest.so");
    const char *hook = prefers_musl && access(for_musl, R_OK) == 0 ? for_musl : usual;
    if (access(hook, R_OK) != 0) {
        complain("cannot read the hook, %s: %s", hook, strerror(errno));
        return false;
    }
    if (strchr(hook, ':')) {
        complain("cannot preload %s: the dynamic linker takes no path with a colon", hook);
        return false;
    }

    bool has_space = strchr(hook, ' ');
    AUTO_BUFFER struct buffer list = {0};
    buffer_add(&list, has_space ? basename(hook) : hook);
    add_other_libraries(&list, basename(hook));
    if ((has_space && !add_to_library_path(hook)) || setenv("LD_PRELOAD", list.bytes, true) != 0 ||
        ((*options || getenv("INQUEST")) && setenv("INQUEST", options, true) != 0)) {
        complain("cannot set the environment: %s", strerror(errno));
        return false;
    }
    return true;
}
