// Crashes with locals of C++ types. tests/symbols/test_values.py has their texts.
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/programs/values/library.h"

namespace shop
{

enum class Size : signed char {
    Small = -1,
    Large = 1
};

struct Named {
    std::string name = "pen";
};

struct Counted {
    int count = 2;
};

struct Left : virtual Counted {
    int left = 3;
};

struct Right : virtual Counted {
    int right = 4;
};

struct Both : Left, Right {
};

struct Item : Named {
    struct Price {
        int cents;
    };
    static int made;
    Price price{150};
    std::vector<int> sizes{1, 2};
    std::unique_ptr<int> extra;
    int weigh(int)
    {
        return 0;
    }
};

// Not the standard one.
template <typename T> struct vector {
    T *a, *b, *c;
};

template <typename T> T &garbage(unsigned char byte)
{
    return *static_cast<T *>(memset(operator new(sizeof(T)), byte, sizeof(T)));
}

void show(const std::string &given, Item &&moved, Ledger *ledger)
{
    std::string empty, brief = "hi", with_nul("a\0b", 3), lengthy(5000, 'x');
    std::wstring wide = L"wide π";
    std::u16string pairs = u"😀";
    std::string_view view = std::string_view("abcdef").substr(1, 3);
    std::vector<int> none, numbers{1, 2, 3}, many(1000, 7);
    std::vector<std::string> words{"one", "two"};
    std::vector<std::vector<int>> rows{{1}, {2, 3}};
    std::vector<bool> bits{true, false, true};
    std::array<short, 2> pair{{4, 5}};
    std::atomic<int> atomic{6};
    std::unique_ptr<Counted> owned = std::make_unique<Counted>(), unowned;
    std::unique_ptr<int, void (*)(void *)> freed(new (malloc(sizeof(int))) int(8), free);
    std::shared_ptr<int> shared = std::make_shared<int>(9), again = shared, unshared;
    std::weak_ptr<int> weak = shared, expired = std::make_shared<int>(1);
    std::optional<int> some = 5, nothing;
    std::optional<std::string> some_text = "yes";
    Size size = Size::Small;
    Both both;
    vector<int> own{};
    char32_t letter = U'π';
    int Counted::*field = &Counted::count;
    int (Item::*method)(int) = &Item::weigh;
    std::string &bad_string = garbage<std::string>(0x5a);
    std::vector<int> &bad_vector = garbage<std::vector<int>>(0xa5);
    std::shared_ptr<int> &bad_shared = garbage<std::shared_ptr<int>>(0xa5);
    std::optional<int> &bad_optional = garbage<std::optional<int>>(0xa5);
    reinterpret_cast<size_t *>(&bad_vector)[1] = 8;
    *static_cast<volatile int *>(nullptr) = 0;
}

} // namespace shop

int main()
{
    shop::show("a string too long for the object", shop::Item(), shop::open_ledger());
}
