"""Hashes of source code that are blind to comments, docstrings, layout and the version of Python."""

import ast
import hashlib
from typing import Any

# Type annotations of functions change nothing that is computed.
_WITHOUT_EFFECT = ("annotation", "returns", "ctx", "kind", "type_comment")


def digest(node: ast.AST) -> str:
    return hashlib.sha256(repr(_outline(node)).encode()).hexdigest()[:12]


def _outline(node: Any) -> Any:
    """The syntax tree as plain values. Empty fields are left out, since new versions of Python add some."""
    if isinstance(node, list):
        return [_outline(each) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.JoinedStr):  # Early releases of Python 3.12 put empty strings between its parts.
        node = ast.JoinedStr([part for part in node.values if getattr(part, "value", None) != ""])
    if isinstance(node, ast.Constant):
        return (node.value,)
    if not isinstance(node, ast.AST):
        return node
    parts: list[Any] = [type(node).__name__]
    for field in node._fields:
        if field not in _WITHOUT_EFFECT and (value := getattr(node, field, None)):
            parts.append((field, _outline(value)))
    return parts


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
