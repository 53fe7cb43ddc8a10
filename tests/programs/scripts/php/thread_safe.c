/* Exports what the reader asks of a PHP to tell its build, which is one that it does not know. */
#include <signal.h>

#include "backtracer/inspect/runtimes/php/layouts.h"

static const char *module[32] = {[PHP_MODULE_VERSION / sizeof(char *)] = "8.2.7",
                                 [PHP_MODULE_BUILD_ID / sizeof(char *)] = "API20220829,TS"};
static const void *bucket = module;
const void *module_registry[8] = {[PHP_TABLE_BUCKETS / sizeof(void *)] = &bucket};

void execute_ex(void);

void execute_ex(void)
{
    raise(SIGSEGV);
}

int main(void)
{
    execute_ex();
}
