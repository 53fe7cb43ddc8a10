/* A program says what each of its objects is, and through which field it is held. */
#include <stdio.h>
#include <unistd.h>

/* "-" stands for no type or no field, and "?" for one that is not checked. */
#define EXPECT(pointer, type, field)                                                               \
    printf("%p|%s|%s|%s\n", (void *)(pointer), type, field, #pointer)

static inline int wait_for_the_test(int count)
{
    puts("ready");
    fflush(stdout);
    if (count > 1)
        *(volatile int *)0 = 0;
    char byte;
    return (int)read(0, &byte, 1);
}
