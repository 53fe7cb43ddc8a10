// Faults under the inline wrappers of libc's and libstdc++'s headers. An argument picks the copy.
#include <cstring>
#include <mutex>

static void *volatile nowhere;

__attribute__((noinline)) void deposit()
{
    std::lock_guard<std::mutex> lock(*static_cast<std::mutex *>(nowhere));
}

__attribute__((noinline)) int copy(size_t size)
{
    return *static_cast<char *>(memcpy(nowhere, "some text", size));
}

int main(int argc, char **)
{
    if (argc > 1)
        return copy(argc) + 1;
    deposit();
}
