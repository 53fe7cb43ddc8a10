/* Crashes under functions that glibc knows by several names, such as __GI___libc_realloc. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile block;

int main(__attribute__((unused)) int count, char **words)
{
    if (strcmp(words[1], "realloc") == 0) {
        /* Spoils the size of the heap's top chunk, which follows the only block. */
        block = malloc(24);
        memset(block, 0xff, 32);
        block = realloc(block, 4096);
    } else if (strcmp(words[1], "free") == 0) {
        block = (void *)64;
        free(block);
    } else if (strcmp(words[1], "fclose") == 0) {
        fclose(block);
    }
    return 1;
}
