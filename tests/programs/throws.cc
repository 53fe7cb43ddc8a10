// Exceptions that end a process. It uses no header, so that it links with either C++ runtime.
namespace std
{
struct runtime_error {
    runtime_error(const char *);
    virtual ~runtime_error();
    const char *text;
};
void (*set_terminate(void (*)()) noexcept)();
} // namespace std

extern "C" {
[[noreturn]] void abort();
int strcmp(const char *, const char *);
int pthread_key_create(unsigned *, void (*)(void *));
}

static volatile int sink;

struct Guard {
    ~Guard()
    {
        sink = 1;
    }
};

[[gnu::noinline]] static void parse()
{
    if (!sink)
        throw std::runtime_error("no such port");
}

[[gnu::noinline]] static void guarded()
{
    Guard guard;
    parse();
}

[[gnu::noinline]] static void promises() noexcept
{
    Guard guard;
    guarded();
}

[[gnu::noinline]] static void hoard()
{
    operator delete(operator new((~0UL >> 1) - sink));
    sink = 1;
}

static void give_up()
{
    abort();
}

int main(int, char **arguments)
{
    auto is = [=](const char *kind) { return strcmp(arguments[1], kind) == 0; };
    for (unsigned key = 0; is("many_keys") && key < 40;)
        pthread_key_create(&key, nullptr);
    if (is("own_handler") || is("abort_in_catch"))
        std::set_terminate(give_up);
    if (is("bad_alloc"))
        hoard();
    if (is("noexcept"))
        promises();
    if (is("rethrow") || is("abort_in_catch")) {
        try {
            parse();
        } catch (...) {
            if (is("rethrow"))
                throw;
            abort();
        }
    }
    parse();
}
