/* A cache server's command loop, with the bugs of one. Each argument is a command. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
    struct entry *next;
    char *key, *value;
    int references;
    void (*on_evict)(struct entry *entry);
};

static struct entry *entries;
static volatile long hits, lookups;
static const char *volatile server_name = "cache";

__attribute__((noinline)) static struct entry *find(const char *key)
{
    struct entry *entry = entries;
    while (entry && strcmp(entry->key, key) != 0)
        entry = entry->next;
    return entry;
}

static void set(const char *key)
{
    struct entry *entry = calloc(1, sizeof *entry);
    *entry = (struct entry){entries, strdup(key), strdup(key)};
    entries = entry;
}

static size_t value_length(const struct entry *entry)
{
    return strlen(entry->value);
}

/* Neither of these two expects a miss. */
static void get(const char *key)
{
    printf("%zu\n", value_length(find(key)));
}

static void append(const char *key)
{
    printf("%zu\n", value_length(find(key)) + strlen(key));
}

static void retain(const char *key)
{
    find(key)->references = (int)strlen(key);
}

static void release(const char *key)
{
    struct entry *entry = find(key);
    assert(entry);
    assert(entry->references > 0);
    entry->references--;
}

static void drop_value(struct entry *entry)
{
    free(entry->value);
    hits = 0;
}

/* It leaves the entry in the list. */
static void expire(const char *key)
{
    drop_value(find(key));
}

static void trim(const char *key)
{
    struct entry *entry = find(key);
    entry->value += strspn(entry->value, "_");
    free(entry->value);
    entry->value = NULL;
}

static void evict(const char *key)
{
    struct entry *entry = find(key);
    entry->on_evict(entry);
    entries = entry->next;
}

static void print_stats(const char *title)
{
    printf("%s: %ld%%\n", title, 100 * hits / lookups);
}

static void configure(const char *setting)
{
    char *volatile value = strchr(setting, '=');
    printf("%ld\n", strtol(value, NULL, 10));
}

static void rename_server(const char *name)
{
    *(volatile char *)server_name = *name;
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp((*(struct entry *const *)left)->key, (*(struct entry *const *)right)->key);
}

/* It sorts the unused slots too. */
static void list_keys(const char *title)
{
    struct entry *sorted[8] = {entries};
    qsort(sorted, 8, sizeof(struct entry *), compare_entries);
    printf("%s: %s\n", title, sorted[0]->key);
}

static int checksum(const volatile char *bytes, size_t size)
{
    int sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += bytes[i];
    return sum;
}

/* It trusts the size in the header. */
static void load_snapshot(const char *size)
{
    size_t length = strtoul(size, NULL, 10);
    char *bytes = mmap(NULL, length, PROT_READ, MAP_SHARED, memfd_create("snapshot", 0), 0);
    printf("%d\n", checksum(bytes, length));
}

static void close_journal(const char *size)
{
    size_t length = strtoul(size, NULL, 10);
    char *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(bytes, length);
    printf("%d\n", checksum(bytes, length));
}

static int match_star(const char *pattern, const char *key);

__attribute__((noinline)) static int match(const char *pattern, const char *key)
{
    int matched = *pattern == '*' ? match_star(pattern, key) : *pattern == *key;
    lookups++;
    return matched;
}

/* It does not step past the star. */
__attribute__((noinline)) static int match_star(const char *pattern, const char *key)
{
    int matched = *key && match(pattern, key);
    lookups++;
    return matched;
}

static void scan(const char *pattern)
{
    printf("%d\n", match(pattern, entries->key));
}

static void die(const char *why)
{
    fprintf(stderr, "fatal: %s\n", why);
    abort();
}

static void replicate(const char *peer)
{
    if (!strchr(peer, ':'))
        die("the peer has no port");
}

static void select_database(const char *number)
{
    if (strtol(number, NULL, 10) > 15)
        die("no such database");
}

static const struct {
    const char *name;
    void (*run)(const char *argument);
} commands[] = {
    {"set", set},
    {"get", get},
    {"append", append},
    {"retain", retain},
    {"release", release},
    {"expire", expire},
    {"trim", trim},
    {"evict", evict},
    {"stats", print_stats},
    {"config", configure},
    {"rename", rename_server},
    {"keys", list_keys},
    {"load", load_snapshot},
    {"close", close_journal},
    {"scan", scan},
    {"replicate", replicate},
    {"select", select_database},
};

static void execute(char *line)
{
    const char *name = strsep(&line, ":");
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(name, commands[i].name) == 0)
            commands[i].run(line);
    }
}

static void *serve(void *lines)
{
    for (char **line = lines; *line; line++)
        execute(*line);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t worker;
    return argc < 2 || pthread_create(&worker, NULL, serve, argv + 1) || pthread_join(worker, NULL);
}
