#include "tests/programs/values/library.h"

struct Ledger {
    double unrelated;
} other_ledger;

shop::Ledger::~Ledger() = default;

shop::Ledger *shop::open_ledger()
{
    return new Ledger;
}
