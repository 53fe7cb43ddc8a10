/* Recurses through functions whose rules count from sp, from a frame pointer and by an expression.
 */
#include <alloca.h>
#include <stdalign.h>

enum {
    TURNS = 200
};

static int *volatile nowhere;
static void *volatile escaped;

int plain(int turn);
int realigned(int turn);
int growing(int turn);

/* A frame of another size in each turn. */
__attribute__((noinline)) int realigned(int turn)
{
    alignas(128) char aligned[128];
    escaped = aligned;
    escaped = alloca((unsigned)turn % 7 * 48 + 1);
    int result = turn == TURNS ? (*nowhere = 1) : plain(turn + 1);
    escaped = aligned;
    return result;
}

__attribute__((noinline)) int growing(int turn)
{
    escaped = alloca((unsigned)turn % 5 * 32 + 1);
    int result = realigned(turn);
    escaped = 0;
    return result;
}

__attribute__((noinline)) int plain(int turn)
{
    int result = growing(turn);
    escaped = 0;
    return result + turn;
}

int main(void)
{
    return plain(1) + 1;
}
