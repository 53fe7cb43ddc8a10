/* To trust the call site for `lost`, a reader must open the library that enter() may jump to. */
void elsewhere(void);

static int *volatile nowhere;
static volatile int sink;

__attribute__((noipa)) static void fault(int inner)
{
    *nowhere = inner;
}

__attribute__((noipa)) static void enter(int lost)
{
    if (lost < 0) {
        elsewhere();
        return;
    }
    volatile int beside = 2;
    fault(1);
    sink = beside;
}

int main(void)
{
    volatile int outer = 3;
    enter(11);
    return outer;
}
