/*
 * backward-cpp on libdw, without source snippets. Preloaded, it prints the stack on SIGSEGV. As a
 * program, it looks addresses up in another: peer_backward FILE ADDRESS...
 */
#define BACKWARD_HAS_DW 1
#include <backward.hpp>

#include <sys/mman.h>

static void on_fault(int)
{
    backward::StackTrace stack;
    stack.load_here(64);
    backward::Printer printer;
    printer.snippet = false;
    printer.print(stack, stdout);
    fflush(stdout);
}

static __attribute__((constructor)) void install()
{
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_RESETHAND;
    sigaction(SIGSEGV, &action, nullptr);
}

/* backward-cpp knows only the files that its own process has mapped. */
int main(int argc, char **argv)
{
    int fd = open(argv[1], O_RDONLY);
    auto *base =
        static_cast<char *>(mmap(nullptr, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0));
    backward::TraceResolver resolver;
    for (int i = 2; i < argc; i++) {
        auto found = resolver.resolve(backward::Trace(base + strtoul(argv[i], nullptr, 16), i));
        found.inliners.push_back(found.source);
        for (const auto &call : found.inliners)
            printf("%s at %s:%u\n", call.function.c_str(), call.filename.c_str(), call.line);
    }
    return EXIT_SUCCESS;
}
