#include "backtracer/cli/flags.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/base/options/option_paths.h"

/* NULL if the command does not take the option. */
static const char *default_in(const struct command *command, const struct option_spec *spec)
{
    size_t length = strlen(spec->key);
    for (const char *const *entry = command->options; entry && *entry; entry++) {
        if (strcspn(*entry, "=") == length && strncmp(*entry, spec->key, length) == 0)
            return (*entry)[length] ? *entry + length + 1 : spec->default_value;
    }
    return command->options ? NULL : spec->default_value;
}

void flags_init(struct flags *flags, const struct command *command)
{
    *flags = (struct flags){.command = command};
    options_init(&flags->options);
    for (const struct option_spec *spec = option_table; spec->key; spec++)
        options_apply(&flags->options,
                      &(struct option_item){spec->key, default_in(command, spec), spec});
}

void flags_deinit(struct flags *flags)
{
    buffer_deinit(&flags->text);
    arena_deinit(&flags->arena);
}

void flags_refuse(const struct flags *flags, const char *format, ...)
{
    struct arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    complain("%s", arena_vformat(&arena, format, arguments));
    va_end(arguments);
    if (flags->numbered)
        fprintf(stderr, "The 1 was taken as the value of --%s. If it is not, write --%s=yes 1.\n",
                flags->numbered, flags->numbered);
    fprintf(stderr, "Try 'inquest %s --help'.\n", flags->command->name);
    _exit(EXIT_USAGE);
}

static _Noreturn void show_help(const struct command *command)
{
    printf("Usage: inquest %s %s\n\n%s", command->name, command->arguments, command->description);
    const char *heading = "\nOptions:\n";
    for (const struct option_spec *spec = option_table; spec->key; spec++) {
        const char *default_value = default_in(command, spec);
        if (!default_value)
            continue;
        struct option_spec offered = *spec;
        if (!command->writes_tracker_formats && spec == option_find("format"))
            offered.keywords[FORMAT_SENTRY] = NULL;
        AUTO_BUFFER struct buffer values = {0};
        option_help_values(&values, &offered);
        printf("%s  --%s=%s", heading, spec->key, values.bytes);
        if (*default_value)
            printf("  (default: %s)", default_value);
        printf("\n        %s\n", spec->help);
        heading = "";
    }
    _exit(fflush(stdout) != 0);
}

/* A program's children inherit INQUEST, and may start in another directory. */
static const char *make_absolute(struct flags *flags, const struct option_item *item)
{
    AUTO_FREE char *directory = getcwd(NULL, 0);
    if (!directory)
        flags_refuse(flags, "cannot resolve '%s': no current directory (%s)", item->value,
                     strerror(errno));
    return option_resolve_paths(&flags->arena, item, directory);
}

static void add_to_text(struct buffer *text, const struct option_item *item)
{
    buffer_format(text, "%s%s=", text->length ? "," : "", item->spec->key);
    for (const char *at = item->value; *at; at++) {
        if (*at == ',' || *at == '\\' || isspace((unsigned char)*at))
            buffer_add(text, "\\");
        buffer_append(text, at, 1);
    }
}

static void apply(struct flags *flags, struct option_item item, const char *origin)
{
    if (option_has_relative_path(&item))
        item.value = make_absolute(flags, &item);
    if (!item.spec || !item.value || !options_apply(&flags->options, &item)) {
        struct buffer problem = {0};
        option_help_problem(&problem, &item);
        flags_refuse(flags, "%s%s", origin, problem.bytes);
    }
    if (!option_is_for_run_alone(item.spec))
        add_to_text(&flags->text, &item);
}

void flags_inherit(struct flags *flags)
{
    char *text = arena_string(&flags->arena, getenv("INQUEST"));
    for (struct option_item item; text && option_next_item(&text, &item);)
        apply(flags, item, "in INQUEST: ");
}

static const char **find_own_value(struct flags *flags, const char *key)
{
    for (size_t i = 0; i < OWN_FLAGS_MAX && flags->command->own_flags[i]; i++) {
        if (strcasecmp(key, flags->command->own_flags[i]) == 0)
            return &flags->own_values[i];
    }
    return NULL;
}

static bool is_yes_or_no(const struct option_spec *spec)
{
    return spec->type == OPTION_KEYWORD && option_keyword_index(spec, "yes") >= 0;
}

/* As in "--heap ./server" and a final "--heap true", where the next word is the program. */
static bool stands_alone(const struct flags *flags, const struct option_spec *spec, char **rest)
{
    return is_yes_or_no(spec) && (!*rest || option_keyword_index(spec, *rest) < 0 ||
                                  (flags->command->ends_with_program && !rest[1]));
}

/* NULL at the end of the arguments. */
static char *take_value(const struct flags *flags, const char *key, char ***arguments)
{
    char *word = **arguments;
    if (word && strncmp(word, "--", strlen("--")) == 0)
        flags_refuse(flags, "--%s needs a value; if that is '%s', write --%s=%s", key, word, key,
                     word);
    *arguments += word != NULL;
    return word;
}

char **flags_take(struct flags *flags, char **arguments)
{
    while (*arguments && (*arguments)[0] == '-' && (*arguments)[1]) {
        const char *flag = *arguments++;
        if (strcmp(flag, "--") == 0)
            break;
        if (strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0)
            show_help(flags->command);
        if (flag[1] != '-')
            flags_refuse(flags, "unknown flag '%s'; options are written --KEY=VALUE", flag);

        char *value = arena_string(&flags->arena, flag + strlen("--"));
        struct option_item item = {.key = strsep(&value, "=")};
        const char **own_value = find_own_value(flags, item.key);
        if (own_value) {
            *own_value = value ? value : take_value(flags, item.key, &arguments);
            if (!*own_value || !**own_value)
                flags_refuse(flags, "--%s needs a value", item.key);
            continue;
        }
        item.spec = option_find(item.key);
        if (value || !item.spec)
            item.value = value;
        else if (stands_alone(flags, item.spec, arguments))
            item.value = "yes";
        else
            item.value = take_value(flags, item.key, &arguments);
        if (item.spec && !default_in(flags->command, item.spec))
            flags_refuse(flags, "option '%s' does not apply to 'inquest %s'", item.spec->key,
                         flags->command->name);
        apply(flags, item, "");
    }
    return arguments;
}

static const char *find_numbered(char **arguments)
{
    for (; arguments[0] && arguments[1]; arguments++) {
        const struct option_spec *spec =
            strncmp(*arguments, "--", strlen("--")) ? NULL : option_find(*arguments + strlen("--"));
        if (spec && is_yes_or_no(spec) && strcmp(arguments[1], "1") == 0)
            return spec->key;
    }
    return NULL;
}

char **flags_take_all(struct flags *flags, char **arguments)
{
    size_t count = 0;
    const char *numbered = find_numbered(arguments);
    bool flags_ended = false;
    for (char **rest = arguments; *rest;) {
        char **next = flags_ended ? rest : flags_take(flags, rest);
        flags_ended |= next > rest && strcmp(next[-1], "--") == 0;
        rest = next;
        if (*rest)
            arguments[count++] = *rest++;
    }
    arguments[count] = NULL;
    flags->numbered = count ? NULL : numbered;
    return arguments;
}

void flags_add_default_debug_dir(struct flags *flags)
{
    const char *given = flags->options.debug_dir;
    const char *standard = option_find("debug-dir")->default_value;
    char *rest = arena_string(&flags->arena, given);
    bool has_standard = false;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        has_standard |= strcmp(directory, standard) == 0;
        int error = option_debug_dir_error(directory);
        if (error)
            complain("warning: cannot read debug-dir %s: %s", directory, strerror(error));
    }
    if (*given && !has_standard)
        flags->options.debug_dir = arena_format(&flags->arena, "%s:%s", given, standard);
}
