#include "tests/programs/toolchain/steps.h"

int main(int count, char **words)
{
    check_out(count); /* @toolchain_main */
    return !words;
}
