/* One element, without the call that vstore_half is on some CPU runtimes. */
INLINE void V(store_half_x)(float value, index offset, __global half *address) {
#if defined(__F16C__) && defined(__clang__)
  __builtin_store_halff(value, address + offset);
#else
  vstore_half(value, offset, address);
#endif
}
