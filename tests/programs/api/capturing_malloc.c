/* A heap profiler in miniature: malloc captures, and so is entered again as libunwind starts. */
#include <inquest.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);

static volatile size_t with_frames, without_frames;

__attribute__((noinline)) void *malloc(size_t size)
{
    void *frames[4];
    if (inquest_capture(frames, 0, 4))
        with_frames++;
    else
        without_frames++;
    return __libc_malloc(size);
}

int main(void)
{
    for (int i = 0; i < 10; i++) {
        void *volatile block = malloc(1);
        free(block);
    }
    printf("%zu %zu\n", with_frames, without_frames);
    return 0;
}
