#include <memory>
#include <vector>

#include "tests/programs/expressions/faults.h"
#include "tests/programs/expressions/shapes.hh"

struct Named {
    long id = 0;
};

struct Priced {
    long price = 0;
};

struct Item : Named, Priced {
    int weight = 0;
    std::vector<int> parts;

    __attribute__((noinline)) long heft() const
    {
        return weight;
    }
};

struct Order {
    Item *item = nullptr;
    std::unique_ptr<Item> owned;
    std::shared_ptr<Item> shared;
    std::vector<Item> items;
    shop::Shape *shape = nullptr, *blank = nullptr;
};

// clang-format off
FAULT(method, Order *order) { return order->item->heft() + 1; }
FAULT(reference, Order *order, Item &item) { return item.weight; }
FAULT(base, Order *order) { return order->item->price; }
FAULT(unique, Order *order) { return order->owned->weight; }
FAULT(shared, Order *order) { return order->shared->weight; }
FAULT(vector_element, Order *order, void *, long i) { return order->items[i].weight; }
FAULT(in_library, Order *order) { return order->item->parts.size(); }
FAULT(null_object, Order *order) { return order->shape->area(2) + 1; }
FAULT(null_vtable, Order *order) { return order->blank->sides() + 1; }
FAULT(other_unit, Order *order) { return order->shape->color; }
FAULT(starred, Order *order) { return (*order->owned).weight; }
// clang-format on

int main(int, char **argv)
{
    static long zeros[4];
    static Order order;
    Item item;
    order.blank = reinterpret_cast<shop::Shape *>(zeros);
    return run_fault(argv[1], &order) + item.heft();
}
