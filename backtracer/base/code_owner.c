#include "backtracer/base/code_owner.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* People store fingerprints: a change to the rows that those use needs a new basis. */
struct rule {
    const char *pattern;
    enum code_owner owner;
    unsigned uses;
};

enum {
    USE_ALL = USE_INSPECTION | USE_TEXT | USE_FINGERPRINT
};

static const struct rule images[] = {
    {"libc.so*", OWNER_LIBC, USE_ALL},
    {"libpthread.so*", OWNER_LIBC_PART, USE_ALL},
    {"ld-musl*", OWNER_LIBC, USE_ALL},
    {"ld-linux*", OWNER_LOADER, USE_ALL},
    {"libstdc++.so*", OWNER_RUNTIME, USE_ALL},
    {"libc++*.so*", OWNER_RUNTIME, USE_ALL},
    {"libgcc_s.so*", OWNER_RUNTIME, USE_ALL},
    {"libstd-*.so", OWNER_RUNTIME, USE_ALL},
    {"libinquest.so*", OWNER_HOOK, USE_ALL},
    {"libc-2.*", OWNER_LIBC, USE_INSPECTION | USE_FINGERPRINT},
    {"libpthread-2.*", OWNER_LIBC_PART, USE_INSPECTION | USE_FINGERPRINT},
    {"ld-2.*", OWNER_LOADER, USE_INSPECTION | USE_FINGERPRINT},
    {"[[]vdso]*", OWNER_VDSO, USE_INSPECTION | USE_FINGERPRINT},
    {"libpthread*", OWNER_LIBC_PART, USE_FINGERPRINT},
    {"ld-*", OWNER_LOADER, USE_FINGERPRINT},
    {"libstdc++*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"libc++*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"libgcc_s*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"libstd-*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"libinquest*", OWNER_HOOK, USE_INSPECTION | USE_FINGERPRINT},
    {0},
};

static const struct rule functions[] = {
    {"std::*", OWNER_RUNTIME, USE_ALL},
    {"__gnu_cxx::*", OWNER_RUNTIME, USE_ALL},
    {"__cxxabiv1::*", OWNER_RUNTIME, USE_ALL},
    {"__cxa_*", OWNER_RUNTIME, USE_ALL},
    {"core::panicking::*", OWNER_RUNTIME, USE_ALL},
    {"panic_abort::*", OWNER_RUNTIME, USE_ALL},
    {"rust_panic", OWNER_RUNTIME, USE_ALL},
    {"rust_begin_unwind", OWNER_RUNTIME, USE_ALL},
    {"__rust_*", OWNER_RUNTIME, USE_ALL},
    {"__rustc::*", OWNER_RUNTIME, USE_ALL},
    {"_Unwind_*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"__gthread_*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"__clang_call_terminate*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"core::*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"alloc::*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"<std::*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"<core::*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"<alloc::*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"rust_panic*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"rust_begin_unwind*", OWNER_RUNTIME, USE_FINGERPRINT},
    {"__rust*", OWNER_RUNTIME, USE_FINGERPRINT},
    {0},
};

/* Fortify's wrappers, in bits/, are inlined under the names of the functions that they wrap. */
static const struct rule files[] = {
    {"*/include/bits/*", OWNER_LIBC, USE_ALL},
    {"*/include/*-linux-*/bits/*", OWNER_LIBC, USE_ALL},
    {"*/include/c++/*", OWNER_RUNTIME, USE_INSPECTION | USE_TEXT},
    {"*library/std/src/*", OWNER_RUNTIME, USE_INSPECTION | USE_TEXT},
    {"*library/core/src/*", OWNER_RUNTIME, USE_INSPECTION | USE_TEXT},
    {"*library/alloc/src/*", OWNER_RUNTIME, USE_INSPECTION | USE_TEXT},
    {0},
};

/* Every frame is held against every pattern, and few get past their first letters. */
static bool may_match(const char *text, const char *pattern)
{
    if (*pattern == '*')
        return memmem(text, strlen(text), pattern + 1, strcspn(pattern + 1, "*"));
    return *pattern == *text;
}

static enum code_owner look_up(const struct rule *rule, enum owner_use use, const char *text)
{
    for (; text && rule->pattern; rule++) {
        if ((rule->uses & use) && may_match(text, rule->pattern) &&
            fnmatch(rule->pattern, text, 0) == 0)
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
    return code_owner_of(USE_INSPECTION, path, NULL, NULL);
}

enum code_owner code_owner_of(enum owner_use use, const char *image_path, const char *function,
                              const char *file)
{
    enum code_owner owner = look_up(images, use, image_path ? basename(image_path) : NULL);
    if (!owner)
        owner = look_up(functions, use, use == USE_TEXT ? function : past_plain_type(function));
    return owner ? owner : look_up(files, use, file);
}
