// A big map, and a pointer to one of its nodes on the stack. That leads to all the others.
#include <cstdio>
#include <map>
#include <string>

struct Cache {
    std::map<int, std::string> pages;
};

Cache *cache;

int main()
{
    cache = new Cache;
    for (int i = 0; i < 300000; i++)
        cache->pages[i] = "x";
    void *volatile last = &cache->pages.rbegin()->second;
    std::printf("last %p\nready\n", last);
    std::fflush(stdout);
    std::getchar();
}
