/* Written a * b + c, since some runtimes call a library for fma(). Integers are unsigned, so that they wrap. */
INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
