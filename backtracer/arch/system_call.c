#include "backtracer/arch/system_call.h"

#include <asm/unistd.h>

#include "backtracer/base/macros.h"

#define SYSCALL(name) [__NR_##name] = #name,
static const char *const names[] = {
#include "syscall_list.h" /* made by the build from the kernel's headers */
};

const char *system_call_name(int64_t number)
{
    return (uint64_t)number < COUNT_OF(names) ? names[number] : NULL;
}
