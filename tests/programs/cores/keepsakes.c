/*
 * A crash that leaves things for a debugger to find, and secrets that it must not. The first
 * argument is a variation, and the second stands for a secret.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

enum {
    PAGE = 65536,
    HEAP_BLOCKS = 25000,
    BLOCK_SIZE = 4000,
    PAD = 24 << 20
};

struct order {
    int cents;
    char *customer;
};

int counter = 1;
struct order *latest;
_Thread_local int per_thread = 5;
_Alignas(PAGE) char marked[PAGE] = "at the start";
struct {
    char before[PAD];
    int middle;
    char after[PAD];
} huge;
int last_of_all;
char *volatile hidden;
char copied[64];
void *volatile blocks[HEAP_BLOCKS];

static pthread_barrier_t started;

static void *idle(void *argument)
{
    volatile int idle_local = 77;
    per_thread = 6;
    prctl(PR_SET_NAME, "idler");
    pthread_barrier_wait(&started);
    while (idle_local)
        pause();
    return argument;
}

OPAQUE static double fault(struct order *order, double rate, volatile int *nowhere)
{
    *nowhere = order->cents;
    return rate * order->cents;
}

OPAQUE static int recurse(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char room[512];
    room[0] = 1;
    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

static void pass_on(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

/* Backwards, so that the text is not in the program's file. */
static void write_reversed(volatile char *into, const char *text)
{
    for (size_t left = strlen(text); left; left--)
        *into++ = text[left - 1];
}

static void plant_secrets(void)
{
    hidden = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    write_reversed(hidden, "terces-gnippam");
    write_reversed(marked, "terces-labolg");
    madvise(hidden, PAGE, MADV_DONTDUMP);
    madvise(marked, PAGE, MADV_DONTDUMP);
    char *later = calloc(1, sizeof copied);
    write_reversed(later, "terces-retal=RETAL");
    putenv(later);
    for (char **variable = environ; *variable; variable++) {
        if (**variable == 'T' && (*variable)[1] == 'O') {
            for (size_t i = 0; (*variable)[i] && i < sizeof copied - 1; i++)
                ((volatile char *)copied)[i] = (*variable)[i];
        }
    }
}

static void vary(const char *how)
{
    if (strcmp(how, "heap") == 0) {
        for (size_t i = 0; i < HEAP_BLOCKS; i++)
            blocks[i] = memset(malloc(BLOCK_SIZE), 1, BLOCK_SIZE);
    } else if (strcmp(how, "globals") == 0) {
        memset(&huge, 1, sizeof huge);
    } else if (strcmp(how, "overflow") == 0) {
        recurse(0);
    } else if (strcmp(how, "handler") == 0) {
        signal(SIGSEGV, pass_on);
    } else if (strcmp(how, "undumpable") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
    } else if (strcmp(how, "nobody") == 0) {
        if (setuid(65534) != 0)
            exit(1);
    }
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, idle, NULL);
    pthread_barrier_wait(&started);
    plant_secrets();
    /* As a wide strcmp would, whatever this CPU's libc does. */
    _Alignas(16) volatile char spilled[32];
    for (size_t i = 0; argc > 2 && i < sizeof spilled; i++)
        spilled[i] = argv[1][i];
    vary(argc > 1 ? argv[1] : "");
    counter = 42;
    huge.middle = 43;
    last_of_all = 44;
    per_thread = 7;
    latest = malloc(sizeof *latest);
    *latest = (struct order){1999, strdup("Ada")};
    return fault(latest, 2.5, NULL) > 0;
}
