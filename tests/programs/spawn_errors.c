/* Prints what posix_spawn and posix_spawnp say of a file. */
#include <spawn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    (void)argc;
    char *no_environment[] = {NULL};
    pid_t child;
    printf("%d\n", posix_spawn(&child, argv[1], NULL, NULL, argv + 1, no_environment));
    printf("%d\n", posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, no_environment));
    return 0;
}
