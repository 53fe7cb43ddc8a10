#include "runtime-hook/state/settings.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/option_parser.h"
#include "protocol/text_scan.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/published.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/sys.h"

struct settings settings;

/* Packed end to end, so that a usual start touches one page of this. */
static RARELY_TOUCHED char strings[3 * OPTIONS_TEXT_MAX + 3 * PATH_MAX + 1];
static char *strings_end = strings;

/* `text` may lie at `strings_end` already. Returns "" unless it fits in `room`, with its NUL. */
static char *keep(const char *text, size_t room)
{
    char *start = strings_end;
    for (size_t i = 0; i < room; i++) {
        if (!(start[i] = text[i])) {
            strings_end += i + 1;
            return start;
        }
    }
    return strings + sizeof strings - 1;
}

/* What follows `start` in `text`, or NULL if it does not start so. */
static const char *after_start(const char *text, const char *start)
{
    while (*start) {
        if (*text++ != *start++)
            return NULL;
    }
    return text;
}

/* `name` ends with its '='. One that is not set is empty. */
static const char *find_variable(char *const *environment, const char *name)
{
    for (; environment && *environment; environment++) {
        const char *value = after_start(*environment, name);
        if (value)
            return value;
    }
    return "";
}

__attribute__((noinline)) static void publish(const char *text, struct wire_span *in_context,
                                              struct wire_span *in_published)
{
    *in_context = *in_published = (struct wire_span){(uintptr_t)text, strlen(text)};
}

static void load_options(char *const *environment)
{
    const char *variable = find_variable(environment, "INQUEST=");
    const char *text = keep(variable, OPTIONS_TEXT_MAX);
    if (*text != *variable)
        settings.context.flags = WIRE_OPTIONS_TOO_LONG;
    publish(text, &settings.context.options, &published.options);
    options_parse(&settings.options, keep(text, OPTIONS_TEXT_MAX));
    settings.start_directory =
        *text && SYS(getcwd, strings_end, PATH_MAX) > 0 ? keep(strings_end, PATH_MAX) : "";
    publish(settings.start_directory, &settings.context.start_directory,
            &published.start_directory);
}

uint64_t settings_deadly_calls_in(char *const *environment)
{
    return text_number(find_variable(environment, SANDBOX_VARIABLE), 16);
}

static void keep_obeyed_variables(char *const *environment)
{
    static const char obeyed[][16] = {
        "DEBUGINFOD_", "HOME=",     "XDG_CACHE_HOME=", "http_proxy=", "https_proxy=",
        "no_proxy=",   "NO_COLOR=", "TERM=",           "USER=",
    };
    const char *start = strings_end;
    for (; environment && *environment; environment++) {
        for (size_t i = 0; i < sizeof obeyed / sizeof *obeyed; i++) {
            if (after_start(*environment, obeyed[i]))
                keep(*environment, (size_t)(start + OPTIONS_TEXT_MAX - 1 - strings_end));
        }
    }
    settings.context.environment =
        (struct wire_span){(uintptr_t)start, (uint64_t)(strings_end - start)};
}

/* Not the program's realpath: a sanitizer that is linked in has one, and is not ready yet. */
static const char *find_own_path(void)
{
    Dl_info library;
    if ((sandbox_deadly_calls & (CALL_BIT(READLINK) | CALL_BIT(getcwd))) ||
        !dladdr(&settings, &library) || !NEXT(realpath)(library.dli_fname, strings_end))
        return "";
    return keep(strings_end, PATH_MAX);
}

static void identify_stream(int fd)
{
    struct stat status;
    if (SYS(fstat, fd, &status) == 0)
        settings.stream_inodes[fd] = status.st_ino;
}

static bool preloads_valgrind(char *const *environment)
{
    return *text_after(find_variable(environment, "LD_PRELOAD="), "/vgpreload_core");
}

/* For a script the kernel names the script, and passes its interpreter's path as the argument. */
static const char *find_program_path(const char *first_argument)
{
    const char *path = first_argument && *first_argument == '/'
                           ? first_argument
                           : (const char *)settings.context.executable_name;
    return keep(path ? path : "", PATH_MAX);
}

void settings_load(const char *first_argument, char *const *environment)
{
    /* Whoever starts a set-uid program must not choose what it executes or writes to. */
    if (getauxval(AT_SECURE))
        environment = NULL;
    sandbox_deadly_calls |= settings_deadly_calls_in(environment);
    load_options(environment);
    keep_obeyed_variables(environment);
    settings.under_valgrind = preloads_valgrind(environment);
    identify_stream(STDERR_FILENO);
    if (published.options.size) /* only an option can send anything to stdout */
        identify_stream(STDOUT_FILENO);
    settings.hook_path = find_own_path();
    settings.context.program_headers.address = getauxval(AT_PHDR);
    settings.context.program_headers.size = getauxval(AT_PHNUM) * sizeof(Elf64_Phdr);
    settings.context.vdso = getauxval(AT_SYSINFO_EHDR);
    settings.context.executable_name = getauxval(AT_EXECFN);
    settings.program_path = find_program_path(first_argument);
    settings.context.header =
        (struct wire_header){WIRE_MAGIC, WIRE_VERSION, sizeof settings.context, arch_elf_machine};
    settings.context.hook_code = (uintptr_t)settings_load;
}
