#include <stdlib.h>

void *plugin_replace(void *block);

void *plugin_replace(void *block)
{
    free(block);
    return malloc(333);
}
