// Faults in a method, by way of a template and a function of a module.
module sim.physics;

__gshared int* nowhere;

struct Body
{
    int mass;
    pragma(inline, false) int collide(int force)
    {
        *nowhere = force * mass;
        return force;
    }
}

pragma(inline, false) int scale(T)(T factor)
{
    auto one = Body(3);
    return one.collide(cast(int) factor) + 1;
}

pragma(inline, true) int nudge(int count)
{
    return scale(count * 0.5) + 2;
}

pragma(inline, false) int step(int count)
{
    return nudge(count) + 1;
}

int main(string[] arguments)
{
    return step(cast(int) arguments.length) + 1;
}
