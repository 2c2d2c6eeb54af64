/* Each lane holds four signed bytes. */
INLINE vec multiply_add(vec a, vec b, vec c) {
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(c) : "w"(a), "w"(b));
  return c;
}
