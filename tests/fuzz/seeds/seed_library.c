/* Built into the small ELF file that the binary seeds are cut from. */
int seed_entry(int (*callback)(volatile int *), int count);

static __attribute__((noinline)) int seed_inner(int (*callback)(volatile int *))
{
    volatile int local[4] = {0};
    return callback(local) + 1;
}

int seed_entry(int (*callback)(volatile int *), int count)
{
    int sum = 0;
    while (count--)
        sum += seed_inner(callback);
    return sum;
}
