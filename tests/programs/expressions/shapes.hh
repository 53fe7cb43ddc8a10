/* A class that compilers describe only in the unit that has its vtable. */
#pragma once

namespace shop {
struct Shape {
    Shape();
    virtual ~Shape();
    virtual long sides() const;
    virtual long area(int scale) const;
    long color;
};
}
