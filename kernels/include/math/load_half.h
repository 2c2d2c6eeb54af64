/* One element, without the call that vload_half is on some CPU runtimes. */
INLINE float V(load_half_x)(index offset, __global const half *address) {
#if defined(__F16C__) && defined(__clang__)
  return __builtin_load_halff(address + offset);
#else
  return vload_half(offset, address);
#endif
}
