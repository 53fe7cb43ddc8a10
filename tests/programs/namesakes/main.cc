// Globals that differ only in their scopes, or in their files.
namespace shop
{
int count = 2;
struct Till {
    static int count;
};
int Till::count = 3;
} // namespace shop

int count = 1;

void fault();

int main()
{
    fault();
    return count + shop::count + shop::Till::count;
}
