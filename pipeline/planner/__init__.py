"""From a case to a typed graph, and from that to fused groups, whatever the device."""
