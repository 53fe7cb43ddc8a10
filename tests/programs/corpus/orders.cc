// An order service, with the bugs of one. Two of its namespaces have the names of Rust's crates.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace alloc
{
struct Pool {
    std::vector<char> bytes;

    void reserve(long count)
    {
        bytes.reserve(count);
    }
};
} // namespace alloc

namespace core
{
struct Customer {
    int discount, credit;
};

struct Order {
    std::shared_ptr<Customer> customer;
    std::optional<int> coupon;
    std::vector<int> prices;
    std::function<void()> on_paid;
    Order *parent = this;
};

Order order;
std::map<std::string, int> stock;
alloc::Pool pool;

int parse_order(const char *text)
{
    return order.customer->discount + *text;
}

int save_invoice(const char *text)
{
    return order.customer->credit - *text;
}
} // namespace core

namespace shop
{
using namespace core;

int parse_quantity(const char *text)
{
    return std::stoi(text) + 1;
}

int take_from_stock(const char *item)
{
    return --stock.at(item);
}

int price_of_line(const char *line)
{
    return order.prices.at(strlen(line));
}

int first_price(const char *line)
{
    return order.prices.front() + *line;
}

int apply_coupon(const char *code)
{
    return order.coupon.value() + *code;
}

int pay(const char *card)
{
    order.on_paid();
    return *card;
}

int import_orders(const char *count)
{
    pool.reserve(atol(count) << 50);
    return pool.bytes.capacity() > 0;
}

int undo_import(const char *count)
{
    pool.reserve(-atol(count));
    return pool.bytes.capacity() > 0;
}

int send_receipt(const char *address)
{
    std::thread sender(puts, address);
    return 0;
}

struct Exporter {
    Exporter()
    {
        start();
    }

    __attribute__((noinline)) void start()
    {
        write_header();
    }

    virtual void write_header() = 0;
};

struct CsvExporter : Exporter {
    void write_header() override
    {
        puts("id,total");
    }
};

int export_orders(const char *path)
{
    CsvExporter exporter;
    return *path;
}

bool is_richer(const Order &left, const Order &right)
{
    return left.customer->credit > right.customer->credit;
}

int rank_orders(const char *title)
{
    std::vector<Order> orders(strlen(title) + 1);
    std::sort(orders.begin(), orders.end(), is_richer);
    return orders[0].prices.size();
}

__attribute__((noinline)) int depth_of(const Order *child)
{
    volatile int depth = child->parent ? depth_of(child->parent) : 0;
    return depth + 1;
}

int split_order(const char *)
{
    return depth_of(&order) + 1;
}

const struct {
    const char *path;
    int (*handle)(const char *);
} routes[] = {
    {"order", parse_order},       {"invoice", save_invoice},
    {"quantity", parse_quantity}, {"take", take_from_stock},
    {"line", price_of_line},      {"first", first_price},
    {"coupon", apply_coupon},     {"pay", pay},
    {"import", import_orders},    {"undo", undo_import},
    {"receipt", send_receipt},    {"export", export_orders},
    {"rank", rank_orders},        {"split", split_order},
};

void dispatch(const char *path, const char *body)
{
    for (const auto &route : routes) {
        if (strcmp(route.path, path) == 0)
            printf("%d\n", route.handle(body));
    }
}
} // namespace shop

int main(int, char **argv)
{
    shop::dispatch(argv[1], argv[2]);
    return 0;
}
