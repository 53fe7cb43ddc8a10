#include "backtracer/symbols/elf/symbol_name.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/mangling.h"

/* What glibc puts before the names by which it calls its own functions. */
static const char internal_prefix[] = "__GI_";

/* Most need their number to count: `main.part` is a whole name in Go. */
static const char *const clone_marks[] = {
    ".cold",  ".localalias", ".part.",   ".isra.",        ".constprop.",
    ".llvm.", ".lto_priv.",  ".__uniq.", ".specialized.", ".__part.",
};

bool symbol_name_is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || (name[1] == 'R' && strspn(name + 2, "CINMXY")) ||
                              mangling_is_d(name) || mangling_is_fortran(name));
}

size_t symbol_name_unversioned_length(const char *name)
{
    return strcspn(name, "@");
}

static bool starts_with_clone_mark(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(clone_marks); i++) {
        size_t length = strlen(clone_marks[i]);
        if (strncmp(text, clone_marks[i], length) == 0 && strchr(".0123456789", text[length]))
            return true;
    }
    return false;
}

size_t symbol_name_stem_length(const char *name)
{
    size_t length = symbol_name_unversioned_length(name);
    for (size_t i = 1; i < length; i++) {
        /* Rust's older names have two dots between the parts of a path. */
        if (name[i] == '.' && name[i - 1] != '.' && starts_with_clone_mark(name + i))
            return i;
    }
    return length;
}

size_t symbol_name_obscurity(const char *name)
{
    return strspn(name, "_");
}

struct demangling {
    struct buffer *text;
    size_t limit;
};

/* A short name can stand for gigabytes of text. */
static void append_piece(const char *piece, size_t size, void *argument)
{
    struct demangling *demangling = argument;
    if (demangling->text->length <= demangling->limit)
        buffer_append(demangling->text, piece, size);
}

static bool append_demangled(struct buffer *text, char *name)
{
    if (mangling_append_fortran(text, name) || mangling_append_d(text, name))
        return true;
    size_t start = text->length;
    struct demangling demangling = {text, start + SYMBOL_NAME_MAX};

    /* Rust first: its older names are valid C++ names too, with the hash as their last part. */
    if (rust_demangle_callback(name, DMGL_NO_OPTS, append_piece, &demangling))
        return true;
    buffer_truncate(text, start);

    mangling_reduce_coroutine(name);
    if (!symbol_name_is_mangled(name)) { /* a coroutine that is extern "C" */
        buffer_add(text, name);
        return true;
    }

    /* The library's own limit refuses names over 1 KiB. Ours bounds the stack well enough. */
    int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
    if (cplus_demangle_v3_callback(name, options, append_piece, &demangling))
        return true;
    buffer_truncate(text, start);
    return false;
}

static void append_readable(struct buffer *text, const char *name)
{
    size_t prefix_length = sizeof internal_prefix - 1;
    if (strncmp(name, internal_prefix, prefix_length) == 0 && name[prefix_length])
        name += prefix_length;
    size_t length = symbol_name_stem_length(name);
    if (symbol_name_is_mangled(name) && length <= SYMBOL_NAME_MAX) {
        AUTO_FREE char *stem = alloc_check(strndup(name, length));
        if (append_demangled(text, stem))
            return;
    }
    buffer_append(text, name, length);
}

void symbol_name_format(struct buffer *text, const char *name, bool demangle)
{
    size_t limit = text->length + SYMBOL_NAME_MAX;
    if (demangle)
        append_readable(text, name);
    else
        buffer_append(text, name, symbol_name_unversioned_length(name));
    if (text->length > limit) {
        buffer_truncate(text, limit);
        buffer_add(text, "...");
    }
    if (strcmp(name + symbol_name_unversioned_length(name), SYMBOL_STUB_SUFFIX) == 0)
        buffer_add(text, SYMBOL_STUB_SUFFIX);
}

/* The older scheme is C++'s, with a hash for the last part of the path. */
bool symbol_name_is_rust(const char *name)
{
    return strncmp(name, "_R", 2) == 0 || fnmatch("_ZN*17h????????????????E*", name, 0) == 0;
}
