"""Fused attention in the manner of FlashAttention: an online softmax, and no stored scores."""
