#include "backtracer/symbols/elf/mangling.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    D_NAME_MAX = 4096,
    D_TYPE_REFERENCES_MAX = 24
};

/* Fortran's names are folded to lower case, so capitals are free to separate them. */
static size_t fortran_name_length(const char *text)
{
    return islower((unsigned char)*text) ? strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_.")
                                         : 0;
}

/* Where the procedure's own name starts in `__physics_MOD_step`, or NULL. */
static const char *gfortran_procedure(const char *name)
{
    if (strncmp(name, "__", 2) != 0)
        return NULL;
    const char *end = name + 2 + fortran_name_length(name + 2);
    return end > name + 3 && strncmp(end - 1, "_MOD_", 5) == 0 && end[4] ? end + 4 : NULL;
}

/* `_QMphysicsFstepPcollide`: a module, any submodules and hosts, and the procedure. */
static bool is_flang(const char *name)
{
    if (strncmp(name, "_QM", 3) != 0)
        return false;
    const char *part = name + 2;
    while (*part && strchr("MSF", *part) && fortran_name_length(part + 1))
        part += 1 + fortran_name_length(part + 1);
    return *part == 'P' && fortran_name_length(part + 1);
}

bool mangling_is_fortran(const char *name)
{
    return gfortran_procedure(name) || is_flang(name);
}

bool mangling_append_fortran(struct buffer *text, const char *name)
{
    const char *procedure = gfortran_procedure(name);
    if (procedure) {
        buffer_append(text, name + 2, (size_t)(procedure - name) - strlen("___MOD_"));
        buffer_format(text, "::%s", procedure);
        return true;
    }
    if (!is_flang(name))
        return false;
    for (const char *at = name + strlen("_QM"); *at; at++) {
        if (isupper((unsigned char)*at))
            buffer_add(text, *at == 'S' ? "." : "::");
        else
            buffer_append(text, at, 1);
    }
    return true;
}

bool mangling_is_d(const char *name)
{
    return strncmp(name, "_D", 2) == 0 &&
           (isdigit((unsigned char)name[2]) || strcmp(name + 2, "main") == 0);
}

/* The demangler of D allocates with these. The library's own would exit on a failure. */
void *xmalloc(size_t size)
{
    return alloc_check(malloc(MAX(size, 1)));
}

void *xrealloc(void *old, size_t size)
{
    return alloc_check(realloc(old, MAX(size, 1)));
}

/*
 * Each `Q` points back, by a distance in base 26, at a name or a type. Types can hold more of them,
 * so a few dozen can stand for gigabytes, and this demangler cannot be told to stop.
 */
static size_t count_type_references(const char *name)
{
    size_t count = 0;
    for (const char *at = name; (at = strchr(at, 'Q')); at++) {
        size_t distance = 0;
        const char *digit = at + 1;
        for (; isupper((unsigned char)*digit) && distance <= D_NAME_MAX; digit++)
            distance = distance * 26 + (size_t)(*digit - 'A');
        if (!islower((unsigned char)*digit))
            continue;
        distance = distance * 26 + (size_t)(*digit - 'a');
        count += distance <= (size_t)(at - name) && !isdigit((unsigned char)*(at - distance));
    }
    return count;
}

bool mangling_append_d(struct buffer *text, const char *name)
{
    if (!mangling_is_d(name) || strlen(name) > D_NAME_MAX ||
        count_type_references(name) > D_TYPE_REFERENCES_MAX)
        return false;
    AUTO_FREE char *readable = dlang_demangle(name, DMGL_NO_OPTS);
    if (readable)
        buffer_add(text, readable);
    return readable;
}

static bool cut_suffix(char *name, const char *suffix)
{
    size_t length = strlen(name), suffix_length = strlen(suffix);
    if (length <= suffix_length || strcmp(name + length - suffix_length, suffix) != 0)
        return false;
    name[length - suffix_length] = '\0';
    return true;
}

/* The start of the name that ends at `end`, by the length that stands before it. */
static const char *counted_name(const char *name, const char *end)
{
    const char *found = NULL;
    for (const char *at = name; at < end; at++) {
        char *start;
        if (*at < '1' || *at > '9' || strtoul(at, &start, 10) != (size_t)(end - start))
            continue;
        if (strncmp(start, "_Z", 2) == 0)
            return start;
        found = found ? found : start;
    }
    return found;
}

void mangling_reduce_coroutine(char *name)
{
    static const char frame_suffix[] = ".Frame";
    if (!cut_suffix(name, ".actor") && !cut_suffix(name, ".resume") &&
        !cut_suffix(name, ".destroy") && !cut_suffix(name, ".cleanup"))
        return;
    /* gcc's take one parameter, whose type is called after the coroutine's linkage name. */
    char *suffix = NULL;
    for (char *at = name; (at = strstr(at, frame_suffix)); at++)
        suffix = at;
    const char *coroutine = suffix ? counted_name(name, suffix + strlen(frame_suffix)) : NULL;
    if (coroutine && coroutine < suffix) {
        *suffix = '\0';
        memmove(name, coroutine, strlen(coroutine) + 1);
    }
}
