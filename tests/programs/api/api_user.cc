// api_user STEP: a C++ program that links the library.
#include <inquest.h>

#include <cassert>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <fstream>
#include <future>
#include <map>
#include <poll.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define NOINLINE __attribute__((noinline))

static inline __attribute__((always_inline)) size_t capture_inlined(void **frames)
{
    return inquest_capture(frames, 0, 64); // @api_capture
}

static NOINLINE std::string describe_stack()
{
    void *frames[64];
    char *text = inquest_symbolize(frames, capture_inlined(frames));
    assert(text);
    std::string copy = text;
    free(text);
    return copy;
}

static void symbolize()
{
    fputs(describe_stack().c_str(), stdout);
}

static NOINLINE void fault()
{
    __builtin_trap(); // @api_fault
}

static void symbolize_in_handler()
{
    auto handler = [](int) {
        symbolize();
        exit(0);
    };
    signal(SIGILL, handler);
    signal(SIGTRAP, handler);
    fault();
}

static void symbolize_odd_input()
{
    char *empty = inquest_symbolize(nullptr, 0);
    assert(empty && !*empty);
    free(empty);
    assert(!inquest_symbolize(nullptr, 1) && errno == EINVAL);
    std::vector<void *> frames(65537);
    assert(!inquest_symbolize(frames.data(), frames.size()) && errno == E2BIG);
    assert(!inquest_symbolize((void **)8, 1) && errno == EIO);
    for (size_t i = 0; i < frames.size(); i++)
        frames[i] = (void *)i;
    fputs(inquest_symbolize(frames.data(), 65536), stdout);
}

static void without_backtracer()
{
    void *frame = nullptr;
    assert(!inquest_symbolize(&frame, 1) && errno == ENOENT);
    assert(inquest_dump(0, STDOUT_FILENO) == -1 && errno == ENOENT);
}

static void without_libunwind()
{
    void *frame;
    for (int i = 0; i < 2; i++) {
        errno = 0;
        assert(inquest_capture(&frame, 0, 1) == 0 && errno == ELIBACC);
    }
    assert(inquest_capture_fast(&frame, 0, 1) == 1);
}

// A new thread has nothing cached, so libunwind tests the addresses that it reads.
static void capture_on_new_thread(bool is_cancelled)
{
    size_t count = 0;
    std::thread([&] {
        if (is_cancelled)
            pthread_cancel(pthread_self());
        void *frames[64];
        count = inquest_capture(frames, 0, 64);
    }).join();
    assert(count >= 2);
}

static void capture_with_cancellation_pending()
{
    capture_on_new_thread(true);
}

static void capture_after_closing_everything()
{
    describe_stack();
    closefrom(3);
    int files[] = {memfd_create("first", 0), memfd_create("second", 0)};
    for (int file : files)
        assert(pwrite(file, "data", 4, 0) == 4);
    capture_on_new_thread(false);
    for (int file : files)
        assert(lseek(file, 0, SEEK_CUR) == 0);
}

static void capture_after_a_lack_of_descriptors()
{
    rlimit usual;
    assert(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    rlimit none = {0, usual.rlim_max};
    void *frame;
    assert(setrlimit(RLIMIT_NOFILE, &none) == 0 && inquest_capture(&frame, 0, 1) == 0);
    assert(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    usleep(150000);
    assert(inquest_capture(&frame, 0, 1) == 1);
}

static volatile int interruptions;

static NOINLINE void sleep_for_ever(std::promise<pid_t> *started)
{
    started->set_value(gettid());
    for (;; interruptions = interruptions + 1)
        poll(nullptr, 0, -1);
}

static pid_t start_sleeper()
{
    auto *started = new std::promise<pid_t>;
    auto tid = started->get_future();
    std::thread(sleep_for_ever, started).detach();
    return tid.get();
}

static NOINLINE void dump(pid_t tid)
{
    int result = inquest_dump(tid, STDOUT_FILENO); // @api_dump
    assert(result == 0);
}

static void dump_all_then_each()
{
    pid_t sleeper = start_sleeper();
    for (pid_t tid : {0, sleeper, gettid()})
        dump(tid);
}

static void dump_refusals()
{
    start_sleeper();
    usleep(20000);
    for (pid_t tid : {getppid(), -1, 0x7fffffff})
        assert(inquest_dump(tid, STDOUT_FILENO) == -1 && errno == ESRCH);
    for (int fd : {-1, 999, open("/dev/null", O_RDONLY), open("/dev/null", O_PATH)})
        assert(inquest_dump(0, fd) == -1 && errno == EBADF);
    usleep(20000);
    assert(interruptions == 0);
    assert(inquest_dump(0, open("/dev/full", O_WRONLY)) == -1 && errno == EIO);
}

static void has_no_child()
{
    assert(waitpid(-1, nullptr, __WALL | WNOHANG) == -1 && errno == ECHILD);
}

static void many_at_once()
{
    describe_stack(); // libunwind opens a pipe, once
    int lowest_free = dup(0);
    close(lowest_free);
    std::vector<std::thread> threads(8);
    for (auto &thread : threads)
        thread = std::thread([] {
            for (int i = 0; i < 2; i++) {
                assert(describe_stack().find("describe_stack") != std::string::npos);
                dump(gettid());
            }
        });
    for (auto &thread : threads)
        thread.join();
    has_no_child();
    assert(dup(0) == lowest_free);
}

// The report is for a full pipe, so its backtracer is still there at the exec.
static void exec_during_dump()
{
    int ends[2];
    assert(pipe(ends) == 0);
    int capacity = fcntl(ends[0], F_SETPIPE_SZ, 1);
    assert(write(ends[1], std::string(capacity, 'x').data(), capacity) == capacity);
    std::thread(inquest_dump, 0, ends[1]).detach();
    for (siginfo_t child; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0;)
        usleep(1000);
    execl("/proc/self/exe", "api_user", "has_no_child", nullptr);
    abort();
}

static void in_forked_child()
{
    describe_stack();
    int status;
    if (fork() == 0)
        symbolize();
    else
        assert(wait(&status) > 0 && status == 0);
}

// Prints the library that has each function of the unwinder's, once libunwind is loaded.
static void exceptions()
{
    void *frame;
    assert(inquest_capture(&frame, 0, 1) == 1);
    auto witness = std::make_shared<int>();
    try {
        auto copy = witness;
        throw std::runtime_error("thrown");
    } catch (const std::runtime_error &) {
        assert(witness.use_count() == 1);
    }
    for (const char *name : {"_Unwind_RaiseException", "_Unwind_Resume", "backtrace"}) {
        Dl_info library;
        assert(dladdr(dlsym(RTLD_DEFAULT, name), &library));
        puts(basename(library.dli_fname));
    }
    assert(!dlsym(RTLD_DEFAULT, "unw_backtrace"));
}

static void print_maps_and_crash()
{
    std::ifstream maps("/proc/self/maps");
    for (std::string line; getline(maps, line);)
        puts(line.c_str());
    fflush(stdout);
    abort();
}

#define STEP(name) std::make_pair(#name, name)

int main(int, char **argv)
{
    const std::map<std::string, void (*)()> steps = {
        STEP(symbolize),
        STEP(symbolize_in_handler),
        STEP(symbolize_odd_input),
        STEP(without_backtracer),
        STEP(without_libunwind),
        STEP(dump_all_then_each),
        STEP(dump_refusals),
        STEP(many_at_once),
        STEP(in_forked_child),
        STEP(exceptions),
        STEP(print_maps_and_crash),
        STEP(has_no_child),
        STEP(exec_during_dump),
        STEP(capture_with_cancellation_pending),
        STEP(capture_after_closing_everything),
        STEP(capture_after_a_lack_of_descriptors),
    };
    steps.at(argv[1])();
}
