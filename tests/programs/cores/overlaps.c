/* Copies parts of the environment: B_KEY's value, and 32 bytes from the start of S=. */
#include <stdlib.h>
#include <string.h>

static volatile char value[64], control[16];
static int *volatile nowhere;

static void copy(volatile char *into, const char *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        into[i] = from[i];
}

int main(void)
{
    const char *secret = getenv("B_KEY"), *neighbour = getenv("S");
    if (!secret || !neighbour)
        return EXIT_FAILURE;
    _Alignas(16) volatile char spilled[64] = {0};
    copy(control, "kept as it is", sizeof "kept as it is");
    copy(value, secret, strlen(secret));
    copy(spilled, neighbour - strlen("S="), 32);
    return *nowhere;
}
