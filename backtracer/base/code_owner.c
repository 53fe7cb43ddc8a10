#include "backtracer/base/code_owner.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "backtracer/base/alloc.h"

/* Lists are strings of words with a space after each: a table of pointers costs relocations. */
static const struct {
    enum code_owner owner;
    const char *patterns;
} images[] = {
    {OWNER_LIBC, "libc.so* libc-2.* libc.musl-* ld-musl-* "},
    {OWNER_LIBC_PART, "libpthread.so* libpthread-2.* "},
    {OWNER_LOADER, "ld-linux[.-]* ld-2.* "},
    {OWNER_HOOK, "libinquest[.-]* "},
    {OWNER_VDSO, "[[]vdso]* "},
    /* A copy that is bundled with a Python wheel has a dash and a hash after its name. */
    {OWNER_RUNTIME, "libstdc++[.-]* libc++[.-]* libc++abi[.-]* libc++_shared.so* libgcc_s[.-]* "
                    "libstd-????????????????.so* lib[alt]san.so* libubsan.so* libhwasan.so* "
                    "libclang_rt.* "},
    {OWNER_MANAGED, "libjvm.so* libjava.so* libjli.so* libjsig.so* "},
};

/* Names that the C and C++ standards keep for the implementation. */
static const char native_runtime[] =
    "std::* __gnu_cxx::* __cxxabiv1::* __pstl::* __cxa_* __gxx_personality_v0 __dynamic_cast "
    "__gthread_* __clang_call_terminate _Unwind_* __abort_message "
    "__sanitizer[:_]* __[almt]san[:_]* __ubsan[:_]* __hwasan[:_]* __interceptor_* ___interceptor_* "
    "__rust_* __rdl_* __rg_oom __rustc::* _cgo_* _cgoexp_* ";

/* Where there is no source to say otherwise: a runtime that was linked in. */
static const char native_runtime_without_source[] =
    "execute_native_thread_routine abort_message demangling_terminate_handler() "
    "_ZL28demangling_terminate_handlerv operator?new[[(]* operator?delete[[(]* _Zn[wa]m* "
    "_Zd[la]Pv* x_cgo_* crosscall[12] crosscall_amd64 *@plt "
    "rust_begin_unwind rust_panic rust_eh_personality core::panicking::*[!)] panic_abort::*[!)] ";

/* Likewise for a static program's libc. Not malloc and its like, which a program may define. */
static const char libc_without_source[] =
    "abort raise gsignal pthread_kill __pthread_kill* __restore_sigs __assert_fail* "
    "__assert_perror_fail __libc_start_main* __libc_start_call_main libc_start_main_stage2 "
    "__libc_message* __libc_fatal __fortify_fail __chk_fail __stack_chk_fail malloc_printerr "
    "_int_malloc _int_free* _int_realloc malloc_consolidate unlink_chunk* munmap_chunk __clone "
    "__clone3 _IO_* __vfprintf_internal __printf_buffer* __futex_abstimed_wait* __lll_lock_wait* "
    "__syscall_cancel* __internal_syscall_cancel "
    "__mem*_avx* __mem*_evex* __mem*_sse* __mem*_asimd __str*_avx* __str*_evex* __str*_sse* "
    "__str*_asimd ";

/* Each is how a widely used library is told to end the process. */
static const char fatal_calls[] =
    "std::terminate std::terminate() report_fatal(* report_vm_error(* report_vm_out_of_memory(* "
    "Py_FatalError _Py_FatalErrorFunc _Py_FatalErrorFormat rb_bug g_log g_log_structured_standard "
    "QMessageLogger::fatal(* *::LogMessageFatal::~LogMessageFatal() ";

/* What follows _Z, and the marks of a local name, a nested one and a method's qualifiers. */
static const char mangled_runtime[] = "S[tabsiod]* 9__gnu_cxx* 10__cxxabiv1* 6__pstl* "
                                      "11__sanitizer* 6__[almt]san* 7__ubsan* 8__hwasan* ";

/* Fortify's wrappers are inlined under the names of the functions that they wrap. */
static const char libc_files[] = "*/include/bits/* */include/*-linux-*/bits/* ";
static const char cxx_headers[] = "*/include/c++/* ";
static const char native_runtime_files[] =
    "*/libstdc++-v3/* */libgcc/* */libsanitizer/* */libcxx/src/* */libcxxabi/src/* "
    "*/compiler-rt/lib/* */runtime/cgo/* ";

/* std's HashMap is hashbrown. Without source, a program's own copy of that looks the same. */
static const char rust_crates[] =
    "std core alloc hashbrown panic_abort panic_unwind compiler_builtins __rustc ";
static const char rust_files[] = "*library/std/src/* *library/core/src/* *library/alloc/src/* "
                                 "/rustc/*/library/* /rust/deps/* */hashbrown-[0-9]*/src/* ";

/* The first parts of the import paths of Go's own packages. */
static const char go_packages[] =
    "runtime internal archive bufio bytes cmp compress container context crypto database debug "
    "embed encoding errors expvar flag fmt go hash html image index io iter log maps math mime net "
    "os path plugin reflect regexp slices sort strconv strings sync syscall testing text time "
    "type unicode unique vendor weak ";
static const char go_glue[] = "*._Cfunc_* *._C2func_* *._Cmacro_* *._cgo_* *._Cgo_* _cgo* "
                              "*.deferwrap[0-9]* ";

static const char java_packages[] = "java.* javax.* jdk.* sun.* com.sun.* ";
static const char script_library_files[] =
    "*/lib/python3*/* */lib64/python3*/* <frozen?* node:* <internal:* */lib/ruby/[0-9]* ";
static const char script_package_files[] = "*/site-packages/* */dist-packages/* ";
static const char script_bridges[] = "libffi[.-]* _ctypes.* _cffi_backend.* fiddle.so ffi_c.so "
                                     "ffi.so libjnidispatch.so jna[0-9]*.tmp ";
/* Another build may have these inside the runtime's own image. */
static const char script_modules[] =
    "*/lib-dynload/* */lib/ruby/[0-9]* *-linux-gnu/ruby/[0-9]* "
    "*/lib/libjava.so */lib/libnio.so */lib/libnet.so */lib/libzip.so ";

enum {
    PATTERN_MAX = 64,
    RUST_HEAD_MAX = 512,
    MANGLED_MAX = 16 << 10,
};

/* Every frame is held against every pattern, and few get as far as their first wildcard. */
static bool may_match(const char *text, const char *pattern)
{
    if (*pattern == '*')
        return memmem(text, strlen(text), pattern + 1, strcspn(pattern + 1, "*?[ "));
    return *pattern == '[' ||
           (*pattern == *text && strncmp(text, pattern, strcspn(pattern, "*?[ ")) == 0);
}

static bool matches(const char *text, const char *patterns)
{
    for (const char *end; text && (end = strchr(patterns, ' ')); patterns = end + 1) {
        if (!may_match(text, patterns))
            continue;
        char pattern[PATTERN_MAX] = "";
        memcpy(pattern, patterns, MIN((size_t)(end - patterns), sizeof pattern - 1));
        if (fnmatch(pattern, text, 0) == 0)
            return true;
    }
    return false;
}

static bool is_listed(const char *word, size_t length, const char *words)
{
    for (const char *end; (end = strchr(words, ' ')); words = end + 1) {
        if ((size_t)(end - words) == length && memcmp(words, word, length) == 0)
            return true;
    }
    return false;
}

static enum code_owner owner_of_native(const char *function, const char *file)
{
    bool is_mangled = function && strncmp(function, "_Z", 2) == 0;
    if (matches(function, native_runtime) ||
        (is_mangled && matches(function + 2 + strspn(function + 2, "ZNrVKRO"), mangled_runtime)))
        return OWNER_RUNTIME;
    if (!file) {
        if (matches(function, "runtime.* "))
            return OWNER_MANAGED;
        if (matches(function, libc_without_source))
            return OWNER_LIBC;
        return matches(function, native_runtime_without_source) ? OWNER_RUNTIME : OWNER_PROGRAM;
    }
    if (matches(file, libc_files))
        return OWNER_LIBC;
    /* A line can be a header's where no inlined call was recorded, so a full name counts more. */
    bool is_full_name = function && (is_mangled || strstr(function, "::"));
    return matches(file, native_runtime_files) || (!is_full_name && matches(file, cxx_headers))
               ? OWNER_RUNTIME
               : OWNER_PROGRAM;
}

struct rust_head {
    char text[RUST_HEAD_MAX];
    size_t length;
    jmp_buf when_full;
};

/* A short name can stand for gigabytes of text, and the demangler has no other way to stop. */
static void add_to_head(const char *piece, size_t size, void *argument)
{
    struct rust_head *head = argument;
    size_t taken = MIN(size, sizeof head->text - 1 - head->length);
    memcpy(head->text + head->length, piece, taken);
    head->length += taken;
    if (taken < size)
        longjmp(head->when_full, 1);
}

/* Leaves `head` empty if the name is not mangled. */
static void demangle_head(struct rust_head *head, const char *function)
{
    if (strlen(function) > MANGLED_MAX)
        return;
    if (setjmp(head->when_full) == 0)
        rust_demangle_callback(function, DMGL_NO_OPTS, add_to_head, head);
}

/* The crate of the path that a type begins with. NULL for u8, [T], (A, B) and the like. */
static const char *crate_of_type(const char *type, size_t *length)
{
    static const char *const prefixes[] = {"<", "&", "*const ", "*", "mut ", "dyn "};
    for (size_t i = 0; i < COUNT_OF(prefixes);) {
        bool has_it = strncmp(type, prefixes[i], strlen(prefixes[i])) == 0;
        type += has_it ? strlen(prefixes[i]) : 0;
        i = has_it ? 0 : i + 1;
    }
    *length = strcspn(type, ":<>[({, ");
    return *length && type[*length] == ':' ? type : NULL;
}

static bool is_of_other_crate(const char *type)
{
    size_t length;
    const char *crate = crate_of_type(type, &length);
    return crate && !is_listed(crate, length, rust_crates);
}

/* In "<Type as Trait>::f". The type may have such a form inside it. */
static const char *trait_of(const char *name)
{
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        depth += *at == '<';
        depth -= *at == '>' && at[-1] != '-';
        if (!depth)
            break;
        if (depth == 1 && strncmp(at, " as ", strlen(" as ")) == 0)
            return at + strlen(" as ");
    }
    return NULL;
}

static bool is_rust_library(const char *function, const char *file)
{
    struct rust_head head = {0};
    if (function && *function == '_')
        demangle_head(&head, function);
    const char *name = head.length ? head.text : function ? function : "";
    if (*name != '<') {
        size_t length;
        const char *crate = crate_of_type(name, &length);
        if (crate)
            return is_listed(crate, length, rust_crates);
        return matches(name, native_runtime) ||
               (file ? matches(file, rust_files) : matches(name, native_runtime_without_source));
    }
    /* "<Mine as ToString>::to_string" is the library's code, and only its file shows that. */
    if (file)
        return matches(file, rust_files);
    /* A crate may write an impl only if the type or the trait is its own. */
    const char *trait = trait_of(name);
    return !is_of_other_crate(name) && !(trait && is_of_other_crate(trait));
}

static enum code_owner owner_of_go(const char *function, const char *file)
{
    if (!function)
        return OWNER_PROGRAM;
    if (matches(function, go_glue) || matches(file, "*<autogenerated> "))
        return OWNER_RUNTIME;
    /* "go.uber.org/zap.New" begins with a host. Only the runtime's assembly has no package. */
    size_t first = strcspn(function, "./:");
    bool has_host = function[first] == '.' && function[strcspn(function, "/([")] == '/';
    return !function[first] || matches(function, "type[.:].* ") ||
                   (!has_host && is_listed(function, first, go_packages))
               ? OWNER_MANAGED
               : OWNER_PROGRAM;
}

/* Older reports and cache entries have no language, and a symbol may not show its own. */
static enum source_language evident_language(const char *function, const char *file)
{
    const char *suffix = file ? strrchr(file, '.') : NULL;
    if ((suffix && strcmp(suffix, ".rs") == 0) || (function && *function == '<'))
        return LANGUAGE_RUST;
    /* A .go file also holds C, whose names have no package. */
    bool is_go = suffix && strcmp(suffix, ".go") == 0 && function && strchr(function, '.');
    return is_go ? LANGUAGE_GO : LANGUAGE_OTHER;
}

enum code_owner code_owner_of_image(const char *path)
{
    const char *name = path ? basename(path) : NULL;
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        if (matches(name, images[i].patterns))
            return images[i].owner;
    }
    return OWNER_PROGRAM;
}

enum code_owner code_owner_of(const char *image_path, enum source_language language,
                              const char *function, const char *file)
{
    enum code_owner owner = code_owner_of_image(image_path);
    if (owner)
        return owner;
    switch (language ? language : evident_language(function, file)) {
    case LANGUAGE_RUST:
        return is_rust_library(function, file) ? OWNER_RUNTIME : OWNER_PROGRAM;
    case LANGUAGE_GO:
        return owner_of_go(function, file);
    default:
        return owner_of_native(function, file);
    }
}

enum code_owner code_owner_of_script(bool is_java, const char *function, const char *file)
{
    if (is_java)
        return matches(function, java_packages) ? OWNER_MANAGED : OWNER_PROGRAM;
    /* What has no file is built in. */
    return !file || (matches(file, script_library_files) && !matches(file, script_package_files))
               ? OWNER_MANAGED
               : OWNER_PROGRAM;
}

bool code_is_script_bridge(const char *image_path)
{
    return image_path &&
           (matches(basename(image_path), script_bridges) || matches(image_path, script_modules));
}

bool code_is_fatal_call(const char *function)
{
    return matches(function, fatal_calls);
}
