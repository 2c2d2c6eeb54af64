/* Vectors that may lie at the address of any element. */
typedef V(float) __attribute__((aligned(4))) V(loose_float);
typedef V(int) __attribute__((aligned(4))) V(loose_int);
typedef V(short) __attribute__((aligned(2))) V(loose_short);
typedef V(char) __attribute__((aligned(1))) V(loose_char);
typedef V(uchar) __attribute__((aligned(1))) V(loose_uchar);
