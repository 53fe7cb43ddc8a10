// Inlined calls whose names need their scopes. gcc gives some of them no linkage name.
int *volatile nowhere;

namespace shop
{
namespace
{
struct Till {
    __attribute__((always_inline)) void ring(int amount)
    {
        *nowhere = amount; // @till_ring
    }
};
} // namespace

template <typename Amount> struct Cart {
    __attribute__((always_inline)) void total(Amount amount)
    {
        Till().ring(amount); // @cart_total
    }
};

__attribute__((noinline)) void pay(int amount)
{
    Cart<int>().total(amount); // @shop_pay
}
} // namespace shop

int main(int count, char **)
{
    shop::pay(count);
    return 1;
}
