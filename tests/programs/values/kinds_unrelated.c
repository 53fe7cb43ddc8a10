/* Another type that is called `twin`, so that a declaration of one could mean either. */
struct twin {
    float second, third;
} other_twin;
