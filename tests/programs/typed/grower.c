/* Takes more memory at each line of its input, in ways that it can be asked about. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ORDERS_PER_TURN = 1000,
    NOTE_SIZE = 1000,
    RECEIPTS_PER_TURN = 100,
    RECEIPT_SIZE = 3000,
    MIB = 1 << 20,
};

struct order {
    struct order *next;
    char *note;
    long number[3];
};

struct book {
    struct order *open;
    char *scratch;
};

struct book *book;
char *catalogue;
void *volatile last;

__attribute__((noinline)) static void take_orders(void)
{
    for (int i = 0; i < ORDERS_PER_TURN; i++) {
        struct order *order = calloc(1, sizeof *order);
        order->note = calloc(1, NOTE_SIZE);
        order->next = book->open;
        book->open = order;
    }
}

__attribute__((noinline)) static void lose_receipts(void)
{
    for (int i = 0; i < RECEIPTS_PER_TURN; i++)
        last = calloc(1, RECEIPT_SIZE);
}

static void map_and_touch(size_t size, int flags)
{
    void *pages = mmap(NULL, 4 * size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 4 * size, MADV_NOHUGEPAGE);
    memset(pages, 1, size);
}

static pthread_barrier_t ticking;

/* No signal reaches it, not even libc's own, so the hook cannot stop it. */
static void *tick(void *unused)
{
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(unsigned long){~0UL}, NULL, sizeof(unsigned long));
    pthread_barrier_wait(&ticking);
    while (getppid())
        continue;
    return unused;
}

int main(void)
{
    book = calloc(1, sizeof *book);
    catalogue = memset(malloc(20 * MIB), 1, 20 * MIB);
    puts("ready");
    char line[64];
    for (int turn = 0; printf("turn %d\n", turn), fflush(stdout), fgets(line, sizeof line, stdin);
         turn++) {
        if (strcmp(line, "trade\n") == 0) {
            take_orders();
            lose_receipts();
        } else if (strcmp(line, "map\n") == 0) {
            map_and_touch(64 * MIB, MAP_PRIVATE);
            map_and_touch(8 * MIB, MAP_SHARED);
        } else if (strcmp(line, "tick\n") == 0) {
            pthread_barrier_init(&ticking, NULL, 2);
            pthread_create(&(pthread_t){0}, NULL, tick, NULL);
            pthread_barrier_wait(&ticking);
        } else if (strcmp(line, "move\n") == 0) {
            char *moved = malloc(2 * MIB);
            free(book->scratch);
            book->scratch = moved;
        }
    }
    return 0;
}
