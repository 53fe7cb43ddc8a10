// causes KIND [ARGUMENT]: one crash for each thing that the diagnosis can say.
#include <atomic>
#include <cassert>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "machine_causes.h" // from the folder that is named for the CPU

#define OPAQUE extern "C" __attribute__((noipa))

namespace shop
{
struct Tagged {
    virtual ~Tagged() = default;
    long tag = 7;
};

struct OutOfStock : Tagged, virtual std::runtime_error {
    OutOfStock() : std::runtime_error("no more widgets")
    {
    }
};

struct Refused : std::exception {
    std::string reason = "card refused by the issuing bank";
    const char *what() const noexcept override
    {
        return reason.c_str();
    }
};

struct Declined : std::runtime_error {
    using std::runtime_error::runtime_error;
    const char *what() const noexcept override
    {
        return strdup("worked out on demand");
    }
};

struct Abstract {
    Abstract()
    {
        Abstract *volatile self = this;
        self->price();
    }
    virtual void price() = 0;
};

struct Concrete : Abstract {
    void price() override
    {
    }
};
} // namespace shop

long counters[4];
static volatile int zero;

OPAQUE void store(void *where)
{
    *static_cast<volatile char *>(where) = 1;
}

OPAQUE int load(const void *where)
{
    return *static_cast<const volatile char *>(where);
}

OPAQUE void call(void *where)
{
    reinterpret_cast<void (*)()>(where)();
}

OPAQUE int divide(int dividend, int divisor)
{
    return dividend / divisor;
}

OPAQUE void check(int value)
{
    assert(value != 1);
    assert(value != 2);
}

OPAQUE void overrun(size_t size)
{
    char buffer[16];
    memset(buffer, 'A', size);
    load(buffer);
}

OPAQUE void pong(int depth);

OPAQUE void ping(int depth)
{
    char text[32];
    snprintf(text, sizeof text, "%d", depth);
    pong(depth + 1);
}

OPAQUE void pong(int depth)
{
    if (!zero)
        ping(depth + 1);
}

OPAQUE void descend(int depth)
{
    depth ? descend(depth - 1) : store(nullptr);
}

OPAQUE void hold(long *global, char *on_stack, char *on_heap, void (*function)(void *))
{
    FAULT_HOLDING(global, on_stack, on_heap, function);
}

static const size_t page = size_t(getpagesize());

static char *map_pages(int protection, int fd = -1)
{
    return static_cast<char *>(
        mmap(nullptr, 3 * page, protection, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0));
}

static void read_truncated(const char *path, bool deleted)
{
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    char *pages = map_pages(PROT_READ, fd);
    if (ftruncate(fd, 100) == 0 && (!deleted || unlink(path) == 0))
        load(pages + 5000);
}

static void read_closed_file()
{
    int fd = memfd_create("table", 0);
    char *pages = map_pages(PROT_READ, fd);
    close(fd);
    load(pages);
}

static void throw_after_catching()
{
    try {
        throw std::length_error("long gone");
    } catch (const std::exception &) {
    }
    throw 42;
}

// Where guards are no mappings, the stacks of these threads are all one.
static void overflow_among_threads(int culprit)
{
    static std::atomic<int> started;
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; i++)
        threads.emplace_back([=] {
            for (started++; started < 4;)
                usleep(1000);
            if (i == culprit)
                ping(0);
            pause();
        });
    threads[0].join();
}

// Four stacks in one mapping, each with a guard that /proc does not show. Returns the second.
static char *map_guarded_stacks(size_t size)
{
    const int guard_install = 102; // MADV_GUARD_INSTALL
    char *stacks = static_cast<char *>(
        mmap(nullptr, 4 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (size_t i = 0; i < 4; i++)
        madvise(stacks + i * size, 2 * page, guard_install);
    if (access(stacks, F_OK) == 0 || errno != EFAULT)
        exit(77);
    return stacks + size;
}

static void overflow_in_coroutine()
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = 1 << 20;
    context.uc_stack.ss_sp = map_guarded_stacks(context.uc_stack.ss_size);
    context.uc_link = nullptr;
    makecontext(
        &context, [] { ping(0); }, 0);
    setcontext(&context);
}

using Argument = const char *;
static void *const wild = reinterpret_cast<void *>(0xdeadbeefdeadbeef);

// clang-format off
static const std::map<std::string, void (*)(Argument)> kinds = {
    MACHINE_KINDS,
    {"null_read", [](Argument) { load(reinterpret_cast<void *>(0x28)); }},
    {"null_write", [](Argument) { store(reinterpret_cast<void *>(0x10)); }},
    {"null_call", [](Argument) { call(nullptr); }},
    {"data_call", [](Argument) { call(counters); }},
    {"past_end", [](Argument) { char *pages = map_pages(PROT_READ); munmap(pages + page, 2 * page); load(pages + page + 8); }},
    {"read_only", [](Argument) { store(const_cast<char *>("literal")); }},
    {"guard", [](Argument) { char *pages = map_pages(PROT_READ); mprotect(pages + page, 2 * page, PROT_NONE); load(pages + page); }},
    {"wild_read", [](Argument) { load(wild); }},
    {"wild_string", [](Argument) { zero = int(strlen(static_cast<char *>(wild) + zero)); }},
    {"wild_call", [](Argument) { call(wild); }},
    {"truncated", [](Argument path) { read_truncated(path, false); }},
    {"truncated_deleted", [](Argument path) { read_truncated(path, true); }},
    {"closed_file", [](Argument) { read_closed_file(); }},
    {"divide", [](Argument) { divide(1, 0); }},
    {"divide_overflow", [](Argument) { divide(INT_MIN, -1); }},
    {"builtin_trap", [](Argument) { __builtin_trap(); }},
    {"assert", [](Argument value) { check(atoi(value)); }},
    {"double_free", [](Argument) { void *volatile block = malloc(8); free(block); free(block); }},
    {"overrun", [](Argument) { overrun(64); }},
    {"abort", [](Argument) { abort(); }},
    {"abort_in_catch", [](Argument) { try { throw 1; } catch (int) { abort(); } }},
    {"terminate", [](Argument) { std::terminate(); }},
    {"terminate_in_catch", [](Argument) { try { throw 1; } catch (int) { std::terminate(); } }},
    {"pure_virtual", [](Argument) { shop::Concrete(); }},
    {"unjoined_in_catch", [](Argument) { try { throw 1; } catch (int) { std::thread unjoined(pause); } }},
    {"out_of_range", [](Argument) { std::vector<int>(zero + 1).at(5); }},
    {"bad_alloc", [](Argument) { throw std::bad_alloc(); }},
    {"derived", [](Argument) { throw shop::OutOfStock(); }},
    {"own_what", [](Argument) { throw shop::Refused(); }},
    {"computed_what", [](Argument) { throw shop::Declined("as constructed"); }},
    {"filesystem", [](Argument) { zero = int(std::filesystem::file_size("/nonexistent")); }},
    {"rethrown", [](Argument) { std::rethrow_exception(std::make_exception_ptr(std::logic_error("again"))); }},
    {"thrown_in_thread", [](Argument) { std::thread([] { throw std::logic_error("in thread"); }).join(); }},
    {"not_standard", [](Argument) { throw_after_catching(); }},
    {"overflow", [](Argument) { ping(0); }},
    {"overflow_in_thread", [](Argument) { std::thread(ping, 0).join(); }},
    {"overflow_among_threads", [](Argument culprit) { overflow_among_threads(atoi(culprit)); }},
    {"overflow_in_coroutine", [](Argument) { overflow_in_coroutine(); }},
    {"hidden_guard", [](Argument) { load(map_guarded_stacks(1 << 20) + 8); }},
    {"huge_frame", [](Argument) { store(alloca(size_t(zero + 64) << 20)); }},
    {"at_depth", [](Argument depth) { descend(atoi(depth)); }},
    {"syscall", [](Argument) { sync(); }},
    {"registers", [](Argument) { char local[8]; hold(&counters[1], local, strdup("hunter2"), store); }},
};
// clang-format on

int main(int argc, char **argv)
{
    kinds.at(argv[1])(argc > 2 ? argv[2] : "");
}
