"""The intermediate representation: dtypes, tensors, indices, expressions, and the forms of computation."""
