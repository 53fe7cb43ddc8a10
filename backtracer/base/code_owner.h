/*
 * Whose code is this: the program's, the C library's, a runtime's, or ours? The one place that
 * knows, from an image's file name, and a function's language, name and source file.
 *
 * Fingerprints rest on the answer, and people store those: a change to it needs a new basis.
 */
#pragma once

#include <stdbool.h>

enum code_owner {
    OWNER_PROGRAM,   /* with every library that is none of the following */
    OWNER_LIBC,      /* musl's is also its loader */
    OWNER_LIBC_PART, /* libpthread, before glibc 2.34 */
    OWNER_LOADER,
    OWNER_RUNTIME, /* of C++, Rust or a sanitizer, and the glue that a toolchain generates */
    OWNER_MANAGED, /* the JVM, or Go's runtime and library: these also do work of their own */
    OWNER_HOOK,
    OWNER_VDSO,
};

/* Those whose runtimes are linked into the program, and go by names that any program might use. */
enum source_language {
    LANGUAGE_OTHER,
    LANGUAGE_RUST,
    LANGUAGE_GO,
};

/* NULL is the program's. */
enum code_owner code_owner_of_image(const char *path);

/*
 * Any string may be NULL, and the function's name may be mangled. A library's code that was
 * compiled into the program is the library's.
 */
enum code_owner code_owner_of(const char *image_path, enum source_language language,
                              const char *function, const char *file);

/* The program's, or OWNER_MANAGED for the library that comes with the language. */
enum code_owner code_owner_of_script(bool is_java, const char *function, const char *file);

/* An image such as libffi, which only passes on a script's calls. */
bool code_is_script_bridge(const char *image_path);

/* Such as std::terminate or Py_FatalError: what it calls is the same for every bug. */
bool code_is_fatal_call(const char *function);
