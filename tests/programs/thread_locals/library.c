/* Its thread-local variable is set only if the caller has a number for it. */
void count(int number, int *crash_at);

void count(int number, int *crash_at)
{
    static __thread volatile int own = -1;
    if (number)
        own = number;
    *crash_at = number ? own : 0;
}
