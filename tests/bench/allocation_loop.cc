// allocation_loop: fills and empties standard containers, which is little else than allocating.
// allocation_loop COUNT: keeps that many small objects, and prints its resident bytes.
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>

struct Order {
    std::string customer;
    std::vector<int> items;
};

static size_t take_orders(int count)
{
    std::map<int, std::unique_ptr<Order>> orders;
    for (int id = 0; id < count; id++) {
        auto order = std::make_unique<Order>();
        order->customer.assign(20 + id % 40, 'c');
        for (int item = 0; item < id % 5; item++)
            order->items.push_back(item);
        orders.emplace(id, std::move(order));
    }
    return orders.size();
}

static int hold(size_t count)
{
    std::list<long> kept(count);
    long pages = 0;
    FILE *status = fopen("/proc/self/statm", "r");
    if (!status || fscanf(status, "%*d %ld", &pages) != 1)
        return 1;
    printf("%ld\n", pages * sysconf(_SC_PAGESIZE));
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return hold(strtoul(argv[1], nullptr, 10));
    size_t total = 0;
    for (int round = 0; round < 50; round++)
        total += take_orders(10000);
    return total == 0;
}
