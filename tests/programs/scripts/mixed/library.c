/* A third party's library with two bugs, which any of the runtimes can call. */
#include <stdlib.h>

int store(void);
int Java_Bugs_store(void);
void *napi_register_module_v1(void *environment, void *exports);

static int *volatile nowhere;

__attribute__((noinline)) static void store_price(void)
{
    *nowhere = 1;
}

__attribute__((noinline)) static void store_stock(void)
{
    *nowhere = 2;
}

__attribute__((noinline)) int store(void)
{
    if (getenv("STOCK"))
        store_stock();
    else
        store_price();
    return *nowhere;
}

int Java_Bugs_store(void)
{
    return store() + 1;
}

void *napi_register_module_v1(void *environment, void *exports)
{
    return store() ? exports : environment;
}
