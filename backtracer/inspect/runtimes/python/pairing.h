/* Finds the machine frame that runs each frame of a chain, by address. */
#pragma once

#include "backtracer/inspect/runtimes/python/chain.h"

/* False if not even the innermost is run by that thread. Those that are paired come first. */
bool python_pair(struct python *python, struct python_chain *chain, size_t thread);
