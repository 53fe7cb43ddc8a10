/* It has the exports of a Python that is newer than any we know. */
const unsigned long runtime[64] __asm__("_PyRuntime") = {1};
const unsigned long version __asm__("Py_Version") = 0x036300f0;

static int *volatile nowhere;

int main(void)
{
    *nowhere = 1;
    return 0;
}
