"""YAML with the scalars of version 1.2, in which `no` and `1:30` are strings and `010` is ten."""

import re
from typing import Any

import yaml

_TAG_PREFIX = "tag:yaml.org,2002:"
_CORE_SCHEMA = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9][0-9_]*",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:  # noqa: FBT001, FBT002
        keys = set()
        for key_node, _ in node.value:
            if isinstance(key_node, yaml.ScalarNode) and key_node.value in keys:
                line_number = key_node.start_mark.line + 1
                raise ValueError(f"line {line_number} repeats '{key_node.value}'. Merge the two.")
            keys.add(str(key_node.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes every string that either version would read as something else."""


for _name, _pattern in _CORE_SCHEMA.items():
    for _resolver in (_Loader, _Dumper):
        _resolver.add_implicit_resolver(_TAG_PREFIX + _name, re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor(f"{_TAG_PREFIX}int", lambda _, node: int(str(node.value)))


def parse_yaml(text: str) -> Any:
    """Parse a document, or raise `yaml.YAMLError`, `ValueError` or `RecursionError`."""
    return yaml.load(text, _Loader)


def format_yaml(value: object) -> str:
    """Format a document, with keys in their own order."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
