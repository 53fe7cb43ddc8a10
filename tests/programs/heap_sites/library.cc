// Standard containers that hoard, and one that closes a lost cycle. It says "ready" and waits for
// its input to end.
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>

struct Book {
    virtual ~Book() = default;
    std::string text;
};

struct Library {
    virtual ~Library() = default;
    std::map<int, std::unique_ptr<Book>> books;
    std::list<std::string> notices;
};

struct Club;

struct Member {
    virtual ~Member() = default;
    Club *club;
};

struct Club {
    virtual ~Club() = default;
    std::vector<Member *> members;
};

Library *library;

__attribute__((noinline)) void stock()
{
    library = new Library;
    for (int i = 0; i < 1000; i++) {
        auto book = std::make_unique<Book>();
        book->text = std::string(i == 700 ? 400000 : 500, 'x'); // @library_text
        library->books[i] = std::move(book);
        library->notices.emplace_back(100, 'x'); // @library_notice
    }
}

__attribute__((noinline)) void lose_club()
{
    auto *club = new Club;
    auto *member = new Member;
    member->club = club;
    club->members.push_back(member);
    __asm__ volatile("" : : "r"(club) : "memory");
}

// What dead frames still hold would hide the leak.
__attribute__((noinline)) void cover_tracks()
{
    volatile char frames[32768];
    for (auto &byte : frames)
        byte = 0;
}

int main()
{
    lose_club();
    stock();
    cover_tracks();
    char byte;
    return write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0;
}
