"""The published JSON Schema of workloads, with the names that only the generator knows."""

import json

from ..generator.strategies import strategy_names
from ..workload.schema import Schema, published


def workload_schema() -> Schema:
    return published(strategy_names())


if __name__ == "__main__":
    print(json.dumps(workload_schema(), indent=1))
