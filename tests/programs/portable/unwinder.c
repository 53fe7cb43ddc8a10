/* Stands in for libunwind.so.8, of which an old glibc's sysroot has none. */
int unw_backtrace(void **frames, int max);

int unw_backtrace(void **frames, int max)
{
    for (int i = 0; i < max; i++)
        frames[i] = (void *)unw_backtrace;
    return max;
}
