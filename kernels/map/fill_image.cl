{% include "include/frame.cl" %}
/* Copies a buffer into an ordinary image, for a device that cannot lay an image over it. */
KERNEL {
  const index x = get_global_id(0), y = get_global_id(1);
  if (x < {{ width }}) write_imagef({{ image }}, (int2)((int)x, (int)y), load_pixel(TENSORS, y, x * 4));
}
