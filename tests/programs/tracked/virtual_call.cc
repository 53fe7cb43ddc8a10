// A virtual call on an object that has been deleted.
struct Listener {
    virtual void hear() = 0;
    virtual ~Listener() = default;
};

struct Logger : Listener {
    long heard[6] = {};
    void hear() override
    {
        heard[0]++;
    }
};

Listener *volatile other, *volatile remembered;

__attribute__((noipa)) Listener *subscribe()
{
    return new Logger; // @tracked_new
}

__attribute__((noipa)) void notify(Listener *listener)
{
    listener->hear();
    remembered = listener;
}

int main()
{
    other = subscribe();
    Listener *listener = subscribe();
    delete listener; // @tracked_delete
    notify(listener);
}
