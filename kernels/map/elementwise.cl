{# An elementwise kernel is all epilogue. #}
{% from "include/walk.cl" import walk %}
{% include "include/frame.cl" %}
KERNEL {
{% call walk(axes, per_item) %}
{% for start, stop in runs %}
  for (index column = {{ start }}; column < {{ stop }}; column += {{ tile.lanes }})
    finish(TENSORS, {{ names | join(", ") }});
{% else %}
  finish(TENSORS, {{ names | join(", ") }});
{% endfor %}
{% endcall %}
}
