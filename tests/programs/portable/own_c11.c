/* A plugin with a thrd_create of its own, as one that was written before glibc 2.28 may have. */
int thrd_create(void *thread, void *start, void *argument);
int create(void);

int thrd_create(void *thread, void *start, void *argument)
{
    return thread || start || argument ? 1 : 42;
}

int create(void)
{
    return thrd_create(0, 0, 0);
}
