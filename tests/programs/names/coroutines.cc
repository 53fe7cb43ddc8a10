/* Faults in a coroutine of the kind that the argument names, after it has been resumed. */
#include <coroutine>
#include <cstdlib>
#include <string_view>

struct Job {
    struct promise_type {
        Job get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_never initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
            std::abort();
        }
    };
    std::coroutine_handle<> handle;
};

int *volatile nowhere;

namespace mill
{
struct Sack {
    __attribute__((noinline)) ~Sack()
    {
        *nowhere = 1;
    }
};

Job grind(int grains, const char *)
{
    co_await std::suspend_always{};
    *nowhere = grains;
}

static Job sift(long grains)
{
    co_await std::suspend_always{};
    *nowhere = static_cast<int>(grains);
}

template <typename Grain> Job weigh(Grain grains)
{
    co_await std::suspend_always{};
    *nowhere = static_cast<int>(grains);
}

Job store()
{
    Sack sack;
    co_await std::suspend_always{};
}

struct Wheel {
    int speed;
    Job turn(int times) const
    {
        co_await std::suspend_always{};
        *nowhere = times * speed;
    }
    Job operator()(char times)
    {
        co_await std::suspend_always{};
        *nowhere = times + speed;
    }
};
} // namespace mill

int main(int count, char **arguments)
{
    std::string_view kind = arguments[count - 1];
    mill::Wheel wheel{count};
    auto lambda = [](int grains) -> Job {
        co_await std::suspend_always{};
        *nowhere = grains + 2;
    };
    /* Or the compiler would know which coroutine is resumed, and inline it. */
    void *volatile frame = (kind == "function"   ? mill::grind(count, "rye")
                            : kind == "static"   ? mill::sift(count)
                            : kind == "template" ? mill::weigh(count * 0.5)
                            : kind == "member"   ? wheel.turn(count)
                            : kind == "operator" ? wheel('a')
                            : kind == "lambda"   ? lambda(count)
                                                 : mill::store())
                               .handle.address();
    if (kind == "destroy")
        std::coroutine_handle<>::from_address(frame).destroy();
    else
        std::coroutine_handle<>::from_address(frame).resume();
    return 1;
}
