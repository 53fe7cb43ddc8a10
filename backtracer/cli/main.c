/* inquest: the command. */
#include <stdio.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/cli/command.h"
#include "protocol/version.h"

static const struct command *const commands[] = {
    &run_command,  &doctor_command, &show_command, &triage_command, &send_command,
    &core_command, &dump_command,   &heap_command, &index_command,  &serve_command,
};

static void show_usage(FILE *stream)
{
    fputs("Usage: inquest COMMAND [ARGUMENT...]\n\n"
          "Inquest tells you why a Linux process died.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'inquest COMMAND --help' describes a command and its options.\n"
          "'inquest --version' gives the release.\n",
          stream);
}

static int dispatch(const char *name, char **arguments)
{
    const char *names[COUNT_OF(commands)];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        names[i] = commands[i]->name;
        if (strcasecmp(name, names[i]) == 0)
            return commands[i]->run(arguments);
    }
    AUTO_BUFFER struct buffer suggestion = {0};
    suggest_word(&suggestion, name, names, COUNT_OF(names));
    /* Not quoted, because an address may hold a key. */
    if (strstr(name, "://"))
        complain("an address follows the command, as in 'inquest send --sentry=DSN DIR'");
    else if (*name == '-')
        complain("unknown flag '%s'; options follow the command, as in 'inquest run %s'", name,
                 name);
    else
        complain("unknown command '%s'%s", name, buffer_text(&suggestion));
    fputs("Try 'inquest --help'.\n", stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        show_usage(stderr);
        return EXIT_USAGE;
    }
    bool wants_help =
        !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (wants_help && argc > 2)
        return dispatch(argv[2], (char *[]){(char[]){"--help"}, NULL});
    if (wants_help)
        show_usage(stdout);
    else if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0)
        puts("inquest " INQUEST_VERSION);
    else
        return dispatch(argv[1], argv + 2);
    return fflush(stdout) != 0;
}
