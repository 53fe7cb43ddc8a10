// `hoarder STEP...` fills its heap, and then answers each byte of its input until that ends.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "machine_heaps.h"

struct Leaf {
    virtual ~Leaf() = default;
    char secret[3000];
};

struct Shelf {
    virtual ~Shelf() = default;
    Leaf *first, *again;
    std::map<int, std::string> index;
};

struct Partner {
    virtual ~Partner() = default;
    std::shared_ptr<Partner> other;
};

struct Link {
    Link *next;
};

Shelf *shelf;
Link *chain;
std::vector<void *> items;
void *volatile oddly_named;

static void add_links(int count)
{
    while (count--)
        chain = new Link{chain};
}

static void fill()
{
    shelf = new Shelf;
    shelf->first = shelf->again = new Leaf;
    for (size_t i = 0; i < sizeof shelf->first->secret; i++)
        shelf->first->secret[i] = "swordfish"[i % 9];
    for (int i = 0; i < 1000; i++)
        shelf->index[i] = std::string(100, 'Q');
    items.reserve(101);
    for (int i = 0; i < 100; i++)
        items.push_back(calloc(1, 2000));
    oddly_named = calloc(1, 1000000);
    add_links(100);

    auto one = std::make_shared<Partner>();
    one->other = std::make_shared<Partner>();
    one->other->other = one;
}

static void take_step(const std::string &step)
{
    if (step == "many") {
        add_links(1000000);
    } else if (step == "overrun") {
        oddly_named = malloc(40008);
        items.push_back(malloc(40008));
        std::memset(oddly_named, 0x41, 40016);
    } else if (step == "use_after_free") {
        Link **volatile block = static_cast<Link **>(calloc(1, 200));
        Link **field = block + 5;
        free(block);
        FOLLOW_TWICE(field);
    }
}

int main(int argc, char **argv)
{
    // What is left on the stack of a thread that has ended holds nothing.
    std::thread(fill).join();
    for (int i = 1; i < argc; i++)
        take_step(argv[i]);
    std::puts("ready");
    std::fflush(stdout);
    while (std::getchar() != EOF) {
        std::puts("alive");
        std::fflush(stdout);
    }
}
