#include "backtracer/base/code_owner.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* People store fingerprints: a change to the rows that those use needs a new basis. */
struct rule {
    const char *pattern;
    enum code_owner owner;
};

static const struct rule images[] = {
    {"libc.so*", OWNER_LIBC},
    {"libpthread.so*", OWNER_LIBC_PART},
    {"ld-musl*", OWNER_LIBC},
    {"ld-linux*", OWNER_LOADER},
    {"libstdc++.so*", OWNER_RUNTIME},
    {"libc++*.so*", OWNER_RUNTIME},
    {"libgcc_s.so*", OWNER_RUNTIME},
    {"libstd-*.so", OWNER_RUNTIME},
    {"libinquest.so*", OWNER_HOOK},
    {"libc-2.*", OWNER_LIBC},
    {"libpthread-2.*", OWNER_LIBC_PART},
    {"ld-2.*", OWNER_LOADER},
    {"[[]vdso]*", OWNER_VDSO},
    {"libinquest*", OWNER_HOOK},
    {0},
};

static const struct rule functions[] = {
    {"std::*", OWNER_RUNTIME},
    {"__gnu_cxx::*", OWNER_RUNTIME},
    {"__cxxabiv1::*", OWNER_RUNTIME},
    {"__cxa_*", OWNER_RUNTIME},
    {"core::panicking::*", OWNER_RUNTIME},
    {"panic_abort::*", OWNER_RUNTIME},
    {"rust_panic", OWNER_RUNTIME},
    {"rust_begin_unwind", OWNER_RUNTIME},
    {"__rust_*", OWNER_RUNTIME},
    {"__rustc::*", OWNER_RUNTIME},
    {"_Unwind_*", OWNER_RUNTIME},
    {"__gthread_*", OWNER_RUNTIME},
    {"__clang_call_terminate*", OWNER_RUNTIME},
    {"core::*", OWNER_RUNTIME},
    {"alloc::*", OWNER_RUNTIME},
    {"<std::*", OWNER_RUNTIME},
    {"<core::*", OWNER_RUNTIME},
    {"<alloc::*", OWNER_RUNTIME},
    {"rust_panic*", OWNER_RUNTIME},
    {"rust_begin_unwind*", OWNER_RUNTIME},
    {"__rust*", OWNER_RUNTIME},
    {0},
};

/* Fortify's wrappers, in bits/, are inlined under the names of the functions that they wrap. */
static const struct rule files[] = {
    {"*/include/bits/*", OWNER_LIBC},
    {"*/include/*-linux-*/bits/*", OWNER_LIBC},
    {"*/include/c++/*", OWNER_RUNTIME},
    {"*library/std/src/*", OWNER_RUNTIME},
    {"*library/core/src/*", OWNER_RUNTIME},
    {"*library/alloc/src/*", OWNER_RUNTIME},
    {0},
};

/* Every frame is held against every pattern, and few get past their first letters. */
static bool may_match(const char *text, const char *pattern)
{
    if (*pattern == '*')
        return memmem(text, strlen(text), pattern + 1, strcspn(pattern + 1, "*"));
    return *pattern == *text;
}

static enum code_owner look_up(const struct rule *rule, const char *text)
{
    for (; text && rule->pattern; rule++) {
        if (may_match(text, rule->pattern) && fnmatch(rule->pattern, text, 0) == 0)
            return rule->owner;
    }
    return OWNER_PROGRAM;
}

/* Rust's library also implements its traits for types with no path: "<usize as core::...>::f". */
static const char *past_plain_type(const char *function)
{
    const char *trait = function && *function == '<' ? strstr(function, " as ") : NULL;
    bool is_plain = trait && !memchr(function, ':', (size_t)(trait - function));
    return is_plain ? trait + strlen(" as ") : function;
}

enum code_owner code_owner_of_image(const char *path)
{
    return look_up(images, path ? basename(path) : NULL);
}

enum code_owner code_owner_of(const char *image_path, enum source_language language,
                              const char *function, const char *file)
{
    enum code_owner owner = code_owner_of_image(image_path);
    const char *name = language == LANGUAGE_GO ? function : past_plain_type(function);
    if (!owner)
        owner = look_up(functions, name);
    return owner ? owner : look_up(files, file);
}
