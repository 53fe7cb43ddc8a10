#include <stdlib.h>
#include <string.h>

#include "planted.h"

#define NEW(pointer) ((pointer) = calloc(1, sizeof *(pointer)))

struct Entry {
    struct Entry *next;
    char *text;
};

struct Table {
    long count;
    struct Entry **slots;
};

typedef struct {
    long id[3];
    struct Entry *entry;
} Job;

struct Link {
    struct Link *next, *previous;
};

struct Linked {
    struct Link link;
    char *words[6];
};

struct Base {
    long kind, count;
};

struct Derived {
    struct Base base;
    long more;
};

struct Apple {
    long pips;
    struct Pip *pip;
};

struct Pear {
    double weight[2];
};

struct Pip {
    long size[7];
};

struct Bag {
    long count;
    struct Pip *pips[];
};

struct Twin {
    long height, width;
};

struct Server {
    long port;
    struct Table *table;
    struct {
        long count;
        struct Entry *last;
    } stats;
    struct Entry *recent[4];
    Job *jobs, *job;
    void *anything;
    union {
        struct Apple *apple;
        struct Pear *pear;
    } fruit;
    struct Link *intrusive;
    struct Base *base, *both_base;
    struct Derived *both;
    struct Apple *apple, *small, *padded;
    struct Pear *pear;
    struct Pip *inside;
    struct Bag *bag;
    struct Secret *secret;
    struct Twin *twin;
    char bytes[16];
    long count, disguised;
    struct Pip **stack, *gone;
} * server;

struct {
    int flags;
    struct {
        struct Pip *volatile pips[2];
    } inner;
} settings;

static struct Pip *volatile file_static;
static _Thread_local struct Pip *volatile per_thread;

struct Secret *make_secret(void **key, void **twin);

static void plant_plain(void)
{
    static struct Pip *volatile in_function;
    EXPECT(NEW(in_function), "Pip", "?");
    EXPECT(NEW(file_static), "Pip", "-");
    EXPECT(NEW(per_thread), "Pip", "per_thread");
    EXPECT(NEW(settings.inner.pips[1]), "Pip", "settings.inner.pips[...]");
    EXPECT(NEW(server), "Server", "-");
    EXPECT(NEW(server->table), "Table", "Server.table");
    EXPECT(NEW(server->stats.last), "Entry", "Server.stats.last");
    EXPECT(NEW(server->stats.last->next), "Entry", "Entry.next");
    EXPECT(NEW(server->recent[2]), "Entry", "Server.recent[...]");
    EXPECT(NEW(server->job), "Job", "Server.job");
    EXPECT(server->table->slots = calloc(64, sizeof(void *)), "Entry *[]", "Table.slots[...]");
    EXPECT(NEW(server->table->slots[40]), "Entry", "-");
    EXPECT(server->jobs = calloc(10, sizeof(Job)), "Job[]", "Server.jobs[...]");
    EXPECT(NEW(server->jobs[7].entry), "Entry", "Job.entry");
    EXPECT(server->bag = calloc(1, sizeof(struct Bag) + 100 * sizeof(void *)), "Bag", "Server.bag");
    EXPECT(NEW(server->bag->pips[90]), "Pip", "Bag.pips[...]");

    void *key, *twin;
    EXPECT(server->secret = make_secret(&key, &twin), "Secret", "Server.secret");
    EXPECT(key, "Key", "Secret.key");
    EXPECT(twin, "Twin", "-");
    EXPECT(NEW(server->twin), "Twin", "Server.twin");
}

static void plant_doubtful(void)
{
    EXPECT(server->stats.last->text = strdup("some words"), "-", "Entry.text");
    EXPECT(server->anything = calloc(1, sizeof(struct Pip)), "-", "Server.anything");
    EXPECT(NEW(server->fruit.pear), "-", "Server.fruit");
    EXPECT(server->small = calloc(1, 1000), "-", "Server.small");

    /* Its pointers are where those of an array of links would be. */
    struct Linked *volatile linked = calloc(1, sizeof *linked);
    linked->words[3] = strdup("a word");
    EXPECT(server->intrusive = &linked->link, "-", "Server.intrusive");

    EXPECT(server->base = calloc(1, sizeof(struct Derived)), "-", "Server.base");
    server->both_base = &NEW(server->both)->base;
    EXPECT(server->both, "Derived", "Server.both");

    /* As when one of the two dangles. What the apple would have passed on is taken back. */
    EXPECT(NEW(server->apple), "-", "Server.apple");
    EXPECT(NEW(server->apple->pip), "-", "-");
    server->pear = (struct Pear *)server->apple;

    char *block = calloc(1, sizeof(struct Pip));
    server->inside = (struct Pip *)(block + 8);
    EXPECT(block, "-", "Server.inside");
}

static void plant_stale(void)
{
    /* Text and numbers that happen to read as addresses. */
    char *block = calloc(1, 100);
    memcpy(server->bytes, &block, sizeof block);
    EXPECT(block, "-", "-");
    EXPECT(block = calloc(1, 100), "-", "-");
    server->count = (long)block + 3;
    EXPECT(block = calloc(1, 100), "-", "Server.disguised");
    server->disguised = (long)block;

    /* The last slot was popped, and its block has a new owner. */
    static void *volatile new_owner;
    EXPECT(server->stack = calloc(16, sizeof(void *)), "Pip *[]", "Server.stack[...]");
    EXPECT(NEW(server->stack[0]), "Pip", "?");
    server->stack[1] = server->stack[0];
    EXPECT(server->stack[2] = new_owner = calloc(1, sizeof(struct Pip)), "-", "?");

    /* Only a record of the allocation can tell this from a pip. */
    server->gone = calloc(1, sizeof(struct Pip) - 3);
    EXPECT(server->gone, getenv("IS_TRACKED") ? "-" : "?", "Server.gone");
}

int main(int count, char **words)
{
    (void)words;
    plant_plain();
    plant_doubtful();
    plant_stale();
    return wait_for_the_test(count);
}
