/* Crashes with one struct that is half optimised out, and one that is half unmapped. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct pair {
    long kept, lost;
};

static void show(struct pair *edge, long kept)
{
    struct pair pair;
    pair.kept = kept;
    *(volatile long *)&edge->lost = pair.kept;
}

/* Keeps the optimiser from knowing the arguments. */
static void (*volatile unknown_show)(struct pair *, long) = show;

int main(void)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + page, page);
    unknown_show((struct pair *)(pages + page - sizeof(long)), 7);
}
