/* Finds steps by name and runs them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

enum {
    EXIT_GAVE_UP = 99
};

int *volatile nowhere;

static struct step *registered;

void register_step(struct step *step)
{
    step->next = registered;
    registered = step;
}

void give_up(const char *what)
{
    fprintf(stderr, "crasher: failed: %s (errno: %s)\n", what, strerror(errno));
    _exit(EXIT_GAVE_UP);
}

OPAQUE void proceed(char **steps)
{
    if (!*steps)
        return;
    size_t length = strcspn(*steps, "=");
    const char *argument = *steps + length + ((*steps)[length] == '=');
    const struct step *step = registered;
    while (step && (strlen(step->name) != length || strncmp(step->name, *steps, length) != 0))
        step = step->next;
    if (!step)
        give_up(*steps);
    step->run(steps + 1, argument); /* @proceed */
}

/* Must come first among the steps. glibc passes a constructor the arguments of main. */
__attribute__((constructor)) OPAQUE static void in_constructor(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "in_constructor") == 0)
        proceed(argv + 2);
}

int main(UNUSED int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    proceed(argv + 1); /* @main */
    puts("survived");
    return 0;
}
