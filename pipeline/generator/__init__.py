"""From fused groups and a device description to a Program. Nothing here touches a driver."""
