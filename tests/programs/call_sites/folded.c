/* Two functions with the same code. The argument says which of them is given NULL, and how. */
#include <stdio.h>
#include <string.h>

#ifndef LINKAGE
#define LINKAGE
#endif

struct box {
    int width, height;
};

LINKAGE int print_first(struct box *box);
LINKAGE int print_second(struct box *box);

LINKAGE __attribute__((noinline)) int print_first(struct box *box)
{
    printf("%d\n", box->height); /* @folded_print_first */
    return box->width;
}

LINKAGE __attribute__((noinline)) int print_second(struct box *box)
{
    printf("%d\n", box->height); /* @folded_print_second */
    return box->width;
}

static struct box *volatile none;

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
#ifdef BY_POINTER
    int (*volatile print)(struct box *) = print_second;
    if (strcmp(way, "pointer") == 0)
        return print(none) + 3;
#endif
    if (strcmp(way, "print_first") == 0)
        return print_first(none) + 1;
    return print_second(none) * 5;
}
