#include "runtime-hook/settings.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "protocol/option_parser.h"

struct settings settings;

/* Packed end to end, so that a usual start touches one page of this. */
static char strings[2 * OPTIONS_TEXT_MAX + 2 * PATH_MAX];
static char *strings_end = strings;

/* Keeps the string that was just written at `strings_end`. */
static char *keep_written(void)
{
    char *start = strings_end;
    strings_end += strlen(start) + 1;
    return start;
}

static char *keep(const char *text)
{
    memcpy(strings_end, text, strlen(text) + 1);
    return keep_written();
}

/* `name` ends with its '='. */
static const char *find_variable(char *const *environment, const char *name)
{
    for (; environment && *environment; environment++) {
        if (**environment == *name && strncmp(*environment, name, strlen(name)) == 0)
            return *environment + strlen(name);
    }
    return NULL;
}

static void load_options(char *const *environment)
{
    /* Whoever starts a set-uid program must not choose what it executes or writes to. */
    const char *text = getauxval(AT_SECURE) ? NULL : find_variable(environment, "INQUEST=");
    settings.options_too_long = text && strlen(text) >= OPTIONS_TEXT_MAX;
    if (!text || settings.options_too_long)
        text = "";
    settings.options_text = keep(text);
    options_parse(&settings.options, keep(text));
    settings.start_directory = *text && getcwd(strings_end, PATH_MAX) ? keep_written() : "";
}

static const char *find_own_path(void)
{
    Dl_info library;
    if (!dladdr(&settings, &library) || !realpath(library.dli_fname, strings_end))
        return "";
    return keep_written();
}

void settings_load(char *const *environment)
{
    load_options(environment);
    settings.hook_path = find_own_path();
    settings.program_headers.address = getauxval(AT_PHDR);
    settings.program_headers.size = getauxval(AT_PHNUM) * getauxval(AT_PHENT);
    settings.vdso = getauxval(AT_SYSINFO_EHDR);
    settings.executable_name = getauxval(AT_EXECFN);
}
