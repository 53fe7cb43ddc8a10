// A chain of jumps through functions whose DWARF from gcc does not give their symbols.
#define APART __attribute__((noinline))

int *volatile nowhere;
volatile int noise;

APART void write_null(int value)
{
    *nowhere = value;
}

static APART void close_down(int value)
{
    noise = value;
    write_null(value + 1);
}

struct Base {
    APART virtual ~Base()
    {
        close_down(noise);
    }
};

struct Derived : Base {
    APART ~Derived() override
    {
        noise = 3;
    }
};

int main()
{
    {
        Derived derived;
    }
    return noise;
}
