/* Uses the API on musl's small default stack, or with an argument crashes on its smallest. */
#include <assert.h>
#include <errno.h>
#include <inquest.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *use_api(void *crashes)
{
    void *frames[8];
    if (crashes)
        abort();
    assert(inquest_capture(frames, 0, 8) == 0 && errno == ELIBACC);
    size_t count = inquest_capture_fast(frames, 0, 8);
    char *text = inquest_symbolize(frames, count);
    assert(text && inquest_dump(0, STDERR_FILENO) == 0);
    return text;
}

int main(int argc, char **argv)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (argc > 1)
        pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_t thread;
    void *text = NULL;
    if (pthread_create(&thread, &attributes, use_api, argv[1]) != 0)
        return 2;
    pthread_join(thread, &text);
    fputs(text, stdout);
    free(text);
    return 0;
}
