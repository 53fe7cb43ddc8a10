/* Prints whether the kernel told the dynamic linker to distrust the environment. */
#include <stdio.h>
#include <sys/auxv.h>

int main(void)
{
    return puts(getauxval(AT_SECURE) ? "secure" : "plain") < 0;
}
