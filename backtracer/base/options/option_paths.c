#include "backtracer/base/options/option_paths.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "backtracer/base/buffer.h"

static const char *separators_of(const struct option_spec *spec)
{
    return spec->type == OPTION_PATH_LIST ? ":" : "";
}

bool option_has_relative_path(const struct option_item *item)
{
    const struct option_spec *spec = item->spec;
    if (!spec || !item->value || (spec->type != OPTION_PATH && spec->type != OPTION_PATH_LIST) ||
        option_keyword_index(spec, item->value) >= 0 ||
        (spec->type == OPTION_PATH && option_is_switch(item->value)))
        return false;
    const char *separators = separators_of(spec);
    for (const char *at = item->value; *(at += strspn(at, separators));
         at += strcspn(at, separators)) {
        if (*at != '/')
            return true;
    }
    return false;
}

const char *option_resolve_paths(struct arena *arena, const struct option_item *item,
                                 const char *directory)
{
    AUTO_BUFFER struct buffer resolved = {0};
    char *rest = arena_string(arena, item->value);
    for (const char *path; (path = strsep(&rest, separators_of(item->spec)));) {
        if (!*path)
            continue;
        buffer_add(&resolved, resolved.length ? ":" : "");
        if (*path != '/')
            buffer_format(&resolved, "%s/", strcmp(directory, "/") ? directory : "");
        buffer_add(&resolved, path);
    }
    return arena_string(arena, buffer_text(&resolved));
}

int option_debug_dir_error(const char *directory)
{
    if (!*directory || strcmp(directory, option_find("debug-dir")->default_value) == 0)
        return 0;
    return eaccess(directory, R_OK) == 0 ? 0 : errno;
}
