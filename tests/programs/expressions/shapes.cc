#include "tests/programs/expressions/shapes.hh"

shop::Shape::Shape() : color(1)
{
}
shop::Shape::~Shape()
{
}
long shop::Shape::sides() const
{
    return 3;
}
long shop::Shape::area(int scale) const
{
    return scale * color;
}
