// Crashes with three live objects of one class, and two of another that only hold each other.
#include <cstring>
#include <memory>

#include "machine_heaps.h"

namespace shop
{
struct Item {
    virtual ~Item() = default;
};

struct Book : Item {
    char title[100] = {};
};

struct Partner : Item {
    std::shared_ptr<Partner> other;
};
} // namespace shop

shop::Item *volatile shelf[3];

__attribute__((noinline)) static void lose_partners()
{
    std::shared_ptr<shop::Partner> one(new shop::Partner), two(new shop::Partner);
    one->other = two;
    two->other = one;
}

__attribute__((noinline, zero_call_used_regs("all-gpr"))) static void wipe()
{
    char frames[32768];
    explicit_bzero(frames, sizeof frames);
}

int main()
{
    for (auto &place : shelf)
        place = new shop::Book;
    lose_partners();
    wipe();
    WRITE_TO_NULL_HOLDING(nullptr);
}
