// operators [fail]: uses each of C++'s allocation operators, or else makes one fail.
#include <new>

#include "tests/programs/recorder/records.h"

static volatile size_t too_much = SIZE_MAX / 4;
static uintptr_t reserve;

static void give_back_reserve()
{
    operator delete(reinterpret_cast<void *>(reserve));
    std::set_new_handler(nullptr);
}

static void fail()
{
    reserve = hidden(operator new(999));
    std::set_new_handler(give_back_reserve);
    try {
        hidden(operator new(too_much));
        CHECK(false);
    } catch (const std::bad_alloc &) {
    }
    CHECK(!count_of_size(999) && !hidden(operator new(too_much, std::nothrow)));
}

int main(int argc, char **)
{
    if (argc > 1)
        fail();
    const std::align_val_t wide{128};
    ROUND_TRIP(operator new(21), 21, operator delete(p));
    ROUND_TRIP(operator new(22), 22, operator delete(p, 22));
    ROUND_TRIP(operator new[](23), 23, operator delete[](p));
    ROUND_TRIP(operator new[](24), 24, operator delete[](p, 24));
    ROUND_TRIP(operator new(25, std::nothrow), 25, operator delete(p, std::nothrow));
    ROUND_TRIP(operator new[](26, std::nothrow), 26, operator delete[](p, std::nothrow));
    ROUND_TRIP(operator new(128, wide), 128, operator delete(p, wide));
    ROUND_TRIP(operator new[](256, wide), 256, operator delete[](p, 256, wide));
    ROUND_TRIP(operator new(384, wide, std::nothrow), 384, operator delete(p, wide, std::nothrow));
    CHECK(is_whole());
}
