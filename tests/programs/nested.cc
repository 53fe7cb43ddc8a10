// Faults in a function that has no linkage name, inside the namespaces that SCOPES names.
#ifndef SCOPES
#define SCOPES outer
#endif

static int *volatile nowhere;

namespace SCOPES
{
__attribute__((always_inline)) static inline void store()
{
    *nowhere = 1; // @nested_store
}
} // namespace SCOPES

int main()
{
    SCOPES::store();
}
