#include "backtracer/report/fingerprint_name.h"

#include <fnmatch.h>
#include <string.h>

#include "backtracer/base/alloc.h"

static bool is_fortran(const char *suffix)
{
    return fnmatch(".f[0-9][0-9]", suffix, FNM_CASEFOLD) == 0 || strcasecmp(suffix, ".f") == 0 ||
           strcasecmp(suffix, ".for") == 0;
}

char *fingerprint_name(const struct source_call *call, const char *name)
{
    const char *dot = call->file ? strrchr(call->file, '.') : NULL;
    const char *suffix = dot ? dot : "";
    const char *colon = strrchr(name, ':');
    if (colon && is_fortran(suffix))
        return alloc_format("%s", colon + 1);
    /* With no source it is gfortran's symbol. C++'s would have parameters. */
    int module = (int)strcspn(name, ":(");
    if (!call->file && !call->language && colon == name + module + 1 && !strchr(name, '('))
        return alloc_format("__%.*s_MOD_%s", module, name, colon + 1);
    if (strcmp(suffix, ".d") == 0 && !strchr(name, '!')) {
        const char *end = strchrnul(name, '(');
        const char *last = memrchr(name, '.', (size_t)(end - name));
        const char *start = last ? last + 1 : name;
        return alloc_format("%.*s", (int)(end - start), start);
    }
    return alloc_format("%s", name);
}
