/* Without 64-bit integers, merging the two roundings saves nothing. */
INLINE V(int) V(fixed_point_right_int32_x)(V(int) x, V(int) multiplier, V(int) shift) {
  return V(fixed_point_x)(x, multiplier, shift, 0);
}
