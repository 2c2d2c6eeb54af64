{% include "frame.cl" %}
#define LANES {{ tile.lanes }}
#define VECTORS {{ vectors }}
#define VECTORS_PER_ROW {{ vectors_per_row }}
#define VECTORS_PER_ITEM {{ tile.vectors_per_item }}

KERNEL {
  const index first = get_global_id(0) * VECTORS_PER_ITEM;
  const index end = first + VECTORS_PER_ITEM < VECTORS ? first + VECTORS_PER_ITEM : VECTORS;
  for (index at = first; at < end; at++)
{% if vectors == vectors_per_row %}
    finish(TENSORS, 0, at * LANES);
{% else %}
    finish(TENSORS, at / VECTORS_PER_ROW, at % VECTORS_PER_ROW * LANES);
{% endif %}
}
