/* full_stacks ARGUMENT...: stacks full of distinct words, and of pieces of the arguments. */
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum {
    THREADS = 4,
    WORDS = 500000,
    LANE = 16,
    PIECES = 4096
};

static pthread_barrier_t filled;
static int *volatile nowhere;

static void *fill(void *argument)
{
    volatile uint64_t words[WORDS];
    uint64_t word = (uintptr_t)words;
    for (size_t i = 0; i < WORDS; i++)
        words[i] = word = word * UINT64_C(6364136223846793005) + 1;
    pthread_barrier_wait(&filled);
    pause();
    return argument;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_barrier_init(&filled, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, fill, NULL);
    pthread_barrier_wait(&filled);

    /* From the start of the arguments to their end, and then from each byte of a long run. */
    _Alignas(LANE) volatile char spilled[3 * PIECES][LANE];
    size_t last = (size_t)(strchr(argv[argc - 1], '\0') - argv[1]) - LANE;
    for (size_t i = 0; i < sizeof spilled / LANE; i++) {
        const char *piece = argv[1] + (i < PIECES ? last * i / (PIECES - 1) : i - PIECES);
        for (size_t j = 0; j < LANE; j++)
            spilled[i][j] = piece[j];
    }
    return *nowhere;
}
