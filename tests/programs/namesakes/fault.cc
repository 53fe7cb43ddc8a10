// The innermost frame's file has a `count` of its own.
static volatile int count = 4;
static int *volatile nowhere;

void fault();

void fault()
{
    *nowhere = count;
}
