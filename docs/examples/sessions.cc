// A server with a cache that only grows, and a leak. It waits for its input to end, so that
// `inquest heap` can look at it.
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <thread>

struct Connection;

struct Session {
    virtual ~Session() = default;
    std::shared_ptr<Connection> connection;
    std::string inbox = std::string(4000, ' ');
};

struct Connection {
    virtual ~Connection() = default;
    std::shared_ptr<Session> session; // should be a weak_ptr
};

struct Cache {
    virtual ~Cache() = default;
    std::map<int, std::string> pages;
};

struct Server {
    virtual ~Server() = default;
    std::unique_ptr<Cache> cache = std::make_unique<Cache>();
    std::string log = std::string(500000, ' ');
};

std::unique_ptr<Server> server;

static void serve()
{
    server = std::make_unique<Server>();
    for (int page = 0; page < 5000; page++)
        server->cache->pages[page] = std::string(1000, ' ');
    auto session = std::make_shared<Session>();
    session->connection = std::make_shared<Connection>();
    session->connection->session = session;
}

int main()
{
    std::thread(serve).join();
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
}
