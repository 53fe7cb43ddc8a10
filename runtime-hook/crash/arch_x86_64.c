/* The hook's x86-64 code. */
