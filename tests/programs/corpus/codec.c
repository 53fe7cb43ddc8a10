/* The native half of Codec.java, with the bugs of one. It never calls back, and needs no jni.h. */
#include <assert.h>
#include <string.h>

struct stream {
    volatile int pending;
};

static volatile int bytes_written;
static char *volatile dictionary;

#define METHOD(name)                                                                               \
    int Java_Codec_##name(void *env, void *class, struct stream *stream, int number);              \
    int Java_Codec_##name(__attribute__((unused)) void *env, __attribute__((unused)) void *class,  \
                          __attribute__((unused)) struct stream *stream, int number)

__attribute__((noinline)) static int pending_bytes(const struct stream *stream)
{
    return stream->pending;
}

METHOD(compress)
{
    return pending_bytes(stream) + number;
}

METHOD(decompress)
{
    return pending_bytes(stream) - number;
}

METHOD(reset)
{
    stream->pending = number;
    return 0;
}

METHOD(ratio)
{
    return 100 * number / bytes_written;
}

METHOD(setLevel)
{
    assert(number == 1);
    return number;
}

METHOD(setDictionary)
{
    memset(dictionary, 0, (size_t)number);
    return number;
}
