/* tangle COUNT: crashes with a binary tree of that many objects, each also pointing at a random
 * one. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct node {
    struct node *children[2];
    struct node *any;
};

struct node *tree;

int main(int count, char **arguments)
{
    size_t total = count == 2 ? strtoul(arguments[1], NULL, 10) : 0;
    if (!total)
        return EXIT_FAILURE;
    struct node **nodes = calloc(total, sizeof(struct node *));
    for (size_t i = 0; i < total; i++) {
        nodes[i] = calloc(1, sizeof(struct node) + 16 * (i % 4));
        if (i)
            nodes[(i - 1) / 2]->children[i % 2] = nodes[i];
    }
    for (size_t i = 0; i < total; i++)
        nodes[i]->any = nodes[(size_t)random() % total];
    tree = nodes[0];
    free(nodes);

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    fprintf(stderr, "@fault %lld\n@cpu %ld\n", now.tv_sec * 1000000000LL + now.tv_nsec, clock());
    raise(SIGSEGV);
}
