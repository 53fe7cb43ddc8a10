// C++ names: a namespace, a template, an overload and an operator.
#include <vector>

namespace geometry
{

template <typename Number> struct Polygon {
    volatile Number *sides = nullptr;

    __attribute__((noipa)) Number operator[](int index) const
    {
        return sides[index]; // @polygon_side
    }
};

__attribute__((noipa)) double measure(const Polygon<double> &polygon, std::vector<int> &indexes)
{
    return polygon[indexes.front()]; // @polygon_measure
}

} // namespace geometry

int main()
{
    std::vector<int> indexes{2};
    return geometry::measure({}, indexes) > 0;
}
