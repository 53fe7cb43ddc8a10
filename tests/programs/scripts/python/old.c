/* Exports what Python 2 does, which has no _PyRuntime. */
#include <signal.h>

void PyEval_EvalFrameEx(void);

void PyEval_EvalFrameEx(void)
{
}

int main(void)
{
    return raise(SIGSEGV);
}
