// An exception that nobody catches, thrown under names too long for a line.
#include <map>
#include <string>
#include <vector>

template <class Item> struct Catalog {
    std::map<std::string, std::vector<Item>> shelves;

    __attribute__((noinline)) size_t count(const std::string &shelf)
    {
        return shelves.at(shelf).size(); // @catalog_count
    }
};

int main()
{
    Catalog<std::map<std::string, std::vector<std::string>>> catalog;
    return static_cast<int>(catalog.count("missing"));
}
