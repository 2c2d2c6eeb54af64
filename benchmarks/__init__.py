"""Times aclrun beside its peers. `python -m benchmarks --help` lists the options."""
