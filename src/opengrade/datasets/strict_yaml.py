"""YAML with the scalars of version 1.2, so that `1e-3` is a number and `no` is text."""

import re
from typing import Any, ClassVar

import yaml

from opengrade.datasets.problems import Problems, shown, yaml_cause

MAX_VALUES = 100_000
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9](?:_?[0-9]){0,99})",
    "float": r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}
_PLAIN_TAGS = {_TAG + name for name in (*_SCALARS, "str", "seq", "map")}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(rf"(?:{form})\Z")) for name, form in _SCALARS.items()]
    }


def parse_yaml(text: str, problems: Problems) -> Any:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root, problems)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as problem:
        cause = " ".join(filter(None, (problem.context, problem.problem)))
        line = problem.problem_mark.line + 1 if problem.problem_mark else 1
        problems.add(line, yaml_cause("\n".join(text.splitlines()[max(line - 2, 0) : line]), cause))
        raise problems.error() from None
    except yaml.reader.ReaderError as problem:
        problems.add(text.count("\n", 0, problem.position) + 1, "it has a control character")
        raise problems.error("save it as plain UTF-8 text") from None


def _check(root: yaml.Node, problems: Problems) -> None:
    """Walk the document as its aliases expand, which is what any later reader will do."""
    pending = [root]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node = pending.pop()
        if node.tag not in _PLAIN_TAGS or not _fits_tag(node):
            _refuse(node, f"the tag {shown(node.tag)} is not allowed here", problems)
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    _refuse(key, "a key must be plain text", problems)
                if key.value in seen:
                    _refuse(key, f"the key {shown(key.value)} appears twice; remove one", problems)
                seen.add(key.value)
                if key.tag != _TAG + "merge":
                    key.tag = _TAG + "str"
                pending.append(value)
    raise problems.error(f"with its aliases expanded it has over {MAX_VALUES:,} values, the limit")


def _fits_tag(node: yaml.Node) -> bool:
    form = _SCALARS.get(node.tag.removeprefix(_TAG))
    return not form or (isinstance(node.value, str) and bool(re.fullmatch(form, node.value)))


def _refuse(node: yaml.Node, cause: str, problems: Problems) -> None:
    problems.add(node.start_mark.line + 1, cause)
    raise problems.error()
