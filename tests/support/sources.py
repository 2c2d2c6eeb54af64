"""Reads generated OpenCL C."""

import re


def has_assembly(source):
    """Leaves out what a header keeps for NVIDIA's compiler, where the kernel turns that off."""
    if re.search(r"^#define HAS_PTX 0$", source, re.MULTILINE):
        source = re.sub(r"^#if HAS_PTX\b[^|\n]*\n.*?^#(endif|else|elif)", "", source, flags=re.DOTALL | re.MULTILINE)
    return "__asm__" in source
