/* A library that crashes while the dynamic linker is starting the program. */

static int *volatile nowhere;

__attribute__((constructor)) static void at_load(void)
{
    *nowhere = 1;
}
