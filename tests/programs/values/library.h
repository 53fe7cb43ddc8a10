#pragma once

namespace shop
{

// Compilers describe it only in the unit that has its destructor.
struct Ledger {
    virtual ~Ledger();
    int balance = 12;
};

Ledger *open_ledger();

} // namespace shop
