/*
 * Pairs of functions with the same code and different names in it. The argument says which one is
 * given NULL. No name of a pair's apple may appear in a report on its banana, nor the reverse.
 */
#include <string.h>

#ifndef LINKAGE
#define LINKAGE
#endif
#define APART LINKAGE __attribute__((noinline))

struct fruit {
    struct fruit *next;
    int weight;
    char *name;
    int (*ripen)(struct fruit *);
};

static struct fruit blank, *volatile none, *volatile some = &blank;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name */
#define TWINS(fruit_name)                                                                          \
    LINKAGE int read_##fruit_name(struct fruit *), measure_##fruit_name(struct fruit *),           \
        jump_##fruit_name(struct fruit *);                                                         \
    LINKAGE struct fruit *after_##fruit_name(struct fruit *);                                      \
    APART int read_##fruit_name(struct fruit *fruit_name)                                          \
    {                                                                                              \
        return fruit_name->weight * 77;                                                            \
    }                                                                                              \
    APART int measure_##fruit_name(struct fruit *fruit_name)                                       \
    {                                                                                              \
        return (int)strlen(fruit_name->name) + fruit_name->weight;                                 \
    }                                                                                              \
    APART int jump_##fruit_name(struct fruit *fruit_name)                                          \
    {                                                                                              \
        return fruit_name->ripen(fruit_name);                                                      \
    }                                                                                              \
    APART struct fruit *after_##fruit_name(struct fruit *fruit_name)                               \
    {                                                                                              \
        return fruit_name->weight ? fruit_name : fruit_name->next;                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

TWINS(apple)
TWINS(banana)

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    if (strcmp(way, "read_apple") == 0)
        return read_apple(none) + 1;
    if (strcmp(way, "read_banana") == 0)
        return read_banana(none) + 2;
    if (strcmp(way, "measure_apple") == 0)
        return measure_apple(some) + 3;
    if (strcmp(way, "measure_banana") == 0)
        return measure_banana(some) + 4;
    if (strcmp(way, "jump_apple") == 0)
        return jump_apple(some) + 5;
    if (strcmp(way, "jump_banana") == 0)
        return jump_banana(some) + 6;
    if (strcmp(way, "after_apple") == 0)
        return after_apple(some)->weight + 7;
    if (strcmp(way, "after_banana") == 0)
        return after_banana(some)->weight + 8;
#ifdef BY_POINTER
    int (*volatile call)(struct fruit *) = read_banana;
    return call(none) + 9;
#else
    return 0;
#endif
}
