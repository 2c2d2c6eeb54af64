/* Each lane holds four signed bytes. Mali's extension has no mixed signs. */
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define DOT(lane) as_uint(arm_dot(as_char4(a.lane), as_char4(b.lane)))

INLINE vec multiply_add(vec a, vec b, vec c) { return (vec)(DOT(x), DOT(y), DOT(z), DOT(w)) + c; }
