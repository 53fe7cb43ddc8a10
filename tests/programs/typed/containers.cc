#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "planted.h"

struct Payload {
    long bytes[9];
};

namespace app
{
struct Item {
    long id = 0;
    Payload *payload = new Payload();
    bool operator<(const Item &other) const
    {
        return id < other.id;
    }
};
} // namespace app
using app::Item;

struct Cache {
    std::list<Item> list; // first, so that its last node points to the start of the cache
    std::forward_list<Item> chain;
    std::vector<Item> vector;
    std::vector<Payload *> pointers;
    std::deque<Item> deque;
    std::deque<Payload *> waiting;
    std::map<int, Item> map;
    std::set<Item> set;
    std::unordered_map<long, Payload *> entries;
    std::unordered_set<Payload *> members;
    std::map<int, std::vector<std::unique_ptr<Payload>>> nested;
    std::unique_ptr<Item> unique;
    std::shared_ptr<Item> shared, adopted;
    std::string name;
    std::list<Item>::iterator cursor;
};

struct Shape {
    virtual ~Shape()
    {
    }
    Payload *outline = new Payload();
};

template <typename T, unsigned long N> struct Polygon : Shape {
    virtual T area()
    {
        return N;
    }
    Payload *corners = new Payload();
};

Cache *cache;
std::vector<Item> queue;
void *volatile unknown, *volatile new_owners[2];

int main(int count, char **)
{
    EXPECT(cache = new Cache(), "Cache", "-");
    for (int i = 0; i < 100; i++) {
        cache->list.emplace_back();
        cache->chain.emplace_front();
        cache->vector.emplace_back();
        cache->deque.emplace_back();
        cache->map[i];
        Item item;
        item.id = i;
        cache->set.insert(item);
        cache->entries[i] = new Payload();
        cache->members.insert(new Payload());
        cache->nested[i].emplace_back(new Payload());
    }
    cache->cursor = cache->list.begin();
    EXPECT(cache->list.back().payload, "Payload", "app::Item.payload");
    EXPECT(&cache->list.front(), "std::list<app::Item> node", "Cache.list[...]");
    EXPECT(std::next(cache->chain.begin(), 50)->payload, "Payload", "app::Item.payload");
    EXPECT(cache->vector.data(), "app::Item[]", "Cache.vector[...]");
    EXPECT(cache->vector[99].payload, "Payload", "app::Item.payload");
    EXPECT(cache->deque[0].payload, "Payload", "app::Item.payload");
    EXPECT(cache->deque[70].payload, "Payload", "app::Item.payload");
    EXPECT(&cache->map[0], "std::map<int, app::Item> node", "Cache.map[...]");
    EXPECT(cache->map[57].payload, "Payload", "app::Item.payload");
    EXPECT(cache->set.rbegin()->payload, "Payload", "app::Item.payload");
    EXPECT(&*cache->entries.begin(), "?", "Cache.entries[...]");
    EXPECT(cache->entries[31], "Payload", "-");
    EXPECT(*cache->members.begin(), "Payload", "-");
    EXPECT(cache->nested[44][0].get(), "Payload", "-");

    cache->pointers.reserve(8);
    cache->pointers.push_back(new Payload());
    cache->pointers.push_back((Payload *)new char[sizeof(Payload)]());
    EXPECT(cache->pointers[0], "Payload", "-");
    EXPECT(cache->pointers[1], "-", "-"); // which is about to be in spare capacity
    cache->pointers.pop_back();

    cache->waiting.push_back((Payload *)new char[sizeof(Payload)]());
    cache->waiting.push_back(new Payload());
    cache->waiting.push_back((Payload *)new char[sizeof(Payload)]());
    EXPECT(cache->waiting[0], "-", "-");
    EXPECT(cache->waiting[1], "Payload", "-");
    EXPECT(cache->waiting[2], "-", "-");
#ifndef __GLIBCXX__ // libc++ says what is in use by numbers, so only a new owner can tell
    new_owners[0] = cache->waiting[0];
    new_owners[1] = cache->waiting[2];
#endif
    cache->waiting.pop_front();
    cache->waiting.pop_back();

    cache->unique.reset(new Item());
    cache->shared = std::make_shared<Item>();
    cache->adopted.reset(new Item());
    cache->name.assign(100, 'x');
    EXPECT(cache->unique.get(), "app::Item", "Cache.unique");
    EXPECT(cache->shared.get(), "?", "Cache.shared");
    EXPECT(cache->shared->payload, "Payload", "app::Item.payload");
    EXPECT(cache->adopted.get(), "app::Item", "Cache.adopted");
    EXPECT(cache->name.data(), "?", "Cache.name");

    queue.resize(5);
    EXPECT(queue.data(), "app::Item[]", "queue[...]");

    auto polygon = new Polygon<long, 3>();
    EXPECT(unknown = polygon, "Polygon<long, 3ul>", "-");
    EXPECT(polygon->outline, "Payload", "Polygon<long, 3>.outline");
    EXPECT(polygon->corners, "Payload", "Polygon<long, 3>.corners");
    return wait_for_the_test(count);
}
