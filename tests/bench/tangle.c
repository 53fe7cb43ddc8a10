/*
 * tangle COUNT [SHAPE [COMMAND]]: builds a heap of that many objects, and crashes. Given a shell
 * command, it runs that with its pid added, and prints the longest time for which it stood still.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 64 << 10
};

struct node {
    struct node *children[2];
    struct node *any;
};

void *volatile kept;

static struct node **new_nodes(size_t total)
{
    struct node **nodes = calloc(total, sizeof(struct node *));
    for (size_t i = 0; i < total; i++)
        nodes[i] = calloc(1, sizeof(struct node) + 16 * (i % 4));
    return nodes;
}

/* A binary tree, in which each node also points at a random one. */
static void tangle(size_t total)
{
    struct node **nodes = new_nodes(total);
    for (size_t i = 1; i < total; i++)
        nodes[(i - 1) / 2]->children[i % 2] = nodes[i];
    for (size_t i = 0; i < total; i++)
        nodes[i]->any = nodes[(size_t)random() % total];
    kept = nodes[0];
    free(nodes);
}

/* Linked both ways, in random order. */
static void list(size_t total)
{
    struct node **nodes = new_nodes(total);
    for (size_t i = 1; i < total; i++) {
        size_t other = (size_t)random() % (i + 1);
        struct node *node = nodes[i];
        nodes[i] = nodes[other];
        nodes[other] = node;
    }
    for (size_t i = 1; i < total; i++) {
        nodes[i - 1]->children[1] = nodes[i];
        nodes[i]->children[0] = nodes[i - 1];
    }
    kept = nodes[0];
    free(nodes);
}

static void array(size_t total)
{
    kept = new_nodes(total - 1);
}

/* Rings of eight. A stale pointer can keep no more than a few. */
static void leaked(size_t total)
{
    struct node **nodes = new_nodes(total);
    for (size_t i = 0; i < total; i++)
        nodes[i]->any = nodes[(i % 8 == 7 ? i - 7 : i + 1) % total];
    explicit_bzero(nodes, total * sizeof(struct node *));
    free(nodes);
}

static void buffers(size_t total)
{
    for (size_t i = 0; i < total; i++) {
        void **buffer = memset(malloc(BUFFER_SIZE), 'x', BUFFER_SIZE);
        *buffer = kept;
        kept = buffer;
    }
}

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int stand_by(const char *command)
{
    char line[4096];
    snprintf(line, sizeof line, "%s %d", command, getpid());
    long long start = now_ns(), longest = 0;
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child) {
        execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(EXIT_FAILURE);
    }
    int status = -1;
    for (long long before = now_ns(), after; !waitpid(child, &status, WNOHANG); before = after) {
        usleep(1000);
        after = now_ns();
        longest = after - before > longest ? after - before : longest;
    }
    fprintf(stderr, "@pause %lld\n@total %lld\n", longest, now_ns() - start);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*build)(size_t total);
    } shapes[] = {{"tangle", tangle},
                  {"list", list},
                  {"array", array},
                  {"leaked", leaked},
                  {"buffers", buffers}};
    size_t total = count >= 2 ? strtoul(arguments[1], NULL, 10) : 0;
    bool is_built = false;
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes && total > 1 && !is_built; i++) {
        is_built = count == 2 || strcmp(arguments[2], shapes[i].name) == 0;
        if (is_built)
            shapes[i].build(total);
    }
    if (!is_built)
        return EXIT_FAILURE;
    if (count > 3)
        return stand_by(arguments[3]);
    fprintf(stderr, "@fault %lld\n@cpu %ld\n", now_ns(), clock());
    raise(SIGSEGV);
}
