/* What the scripts beside it call through ctypes. */
#include <unistd.h>

void native_crash(void);
void native_rest(int arrived);
int native_call(int (*callback)(void));

static int *volatile nowhere;

void native_crash(void)
{
    *nowhere = 1;
}

/* It says that it has arrived, since only then is its caller's stack settled. */
void native_rest(int arrived)
{
    if (write(arrived, "", 1) == 1)
        for (;;)
            pause();
}

int native_call(int (*callback)(void))
{
    return callback() + 1;
}
