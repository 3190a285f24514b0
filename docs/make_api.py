"""Writes ``docs/api.md`` from the docstrings: ``python -m docs.make_api``. A test keeps the two in step."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent, fill
from typing import Any

import pcinterp

PAGE = Path(__file__).with_name("api.md")
GROUPS = {
    "Analysing": ["analyze", "explain", "compare", "AnalysisCallback"],
    "Results": ["Report", "Explanation", "Comparison"],
    "Networks": ["load_network", "wrap", "FastPath"],
    "Transforms": ["Transform", "PoseGrid"],
    "Games": ["RegionGame", "partition", "shapley", "interactions"],
    "Errors": ["InputError"],
    "Figures": [f"plot.{name}" for name in pcinterp.plot.__all__],
}
_NOT_CALLED = {"Report", "Explanation", "Comparison", "FastPath", "Transform", "InputError"}
_WITH_METHODS = _NOT_CALLED - {"InputError"} | {"RegionGame"}


def _inline(text: str) -> str:
    return re.sub(r":\w+:`", "`", text).replace("``", "`")


def _call(name: str, function: Any) -> str:
    """The signature without its types."""
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return name + str(signature.replace(parameters=plain, return_annotation=signature.empty))


def _sections(docstring: str) -> Iterator[str]:
    for block in re.split(r"\n\n(?=\S)", docstring):
        title, _, body = block.partition("\n")
        if title in ("Args:", "Attributes:"):
            entries = re.findall(r"^    (\S+): (.*(?:\n        .*)*)", body, re.MULTILINE)
            rows = (f"| `{name}` | {' '.join(_inline(text).split()).replace('|', r'/')} |" for name, text in entries)
            yield "\n".join([f"| {'Argument' if title == 'Args:' else 'Attribute'} | Meaning |", "|---|---|", *rows])
        elif title == "Example:":
            yield f"```pycon\n{dedent(body)}\n```"
        else:
            yield _inline(block)


def _methods(kind: type) -> Iterator[str]:
    for name in (name for name in dir(kind) if not name.startswith("_")):
        member = getattr(kind, name)
        if isinstance(member, property) and member.__doc__:
            yield f"- `{name}`: {_first_paragraph(member)}"
        elif inspect.isroutine(member) and member.__doc__:
            yield f"- `{_call(name, member)}`: {_first_paragraph(member)}"


def _first_paragraph(member: Any) -> str:
    return " ".join(_inline(inspect.cleandoc(member.__doc__)).partition("\n\n")[0].split())


def _entry(name: str) -> Iterator[str]:
    named: Any = pcinterp
    for part in name.split("."):
        named = getattr(named, part)
    yield f"### `{name}`"
    if name not in _NOT_CALLED:
        yield f"```text\n{fill(_call(f'pcinterp.{name}', named), 116, subsequent_indent='    ')}\n```"
    yield from _sections(inspect.cleandoc(named.__doc__))
    if name in _WITH_METHODS:
        yield "\n".join(_methods(named))


def page() -> str:
    blocks = ["# API reference", "Made from the docstrings by `python -m docs.make_api`."]
    for title, names in GROUPS.items():
        blocks += [f"## {title}", *(block for name in names for block in _entry(name) if block)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
