"""Colours the text of each stage."""

import functools
import html
import keyword
import re
from collections.abc import Iterator

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_NUMBER = r"(?<![\w.])-?(?:0x[0-9A-Fa-f]+|\d+\.?\d*(?:e[-+]?\d+)?)\b"
_SCALAR = r"(?:[su]?i|u|b?f|c)\d+|index|bool"
_MLIR = {
    "comment": r"//.*",
    "string": _STRING,
    "value": r"[%^][\w.$#-]+",
    "symbol": r"[@#!][\w.$]+",
    "type": rf"\b(?:tensor|memref|vector|complex)(?=<)"
    rf"|(?<=<)[\d?x]+x(?:{_SCALAR})?|\b(?:{_SCALAR})\b",
    "keyword": r"\b[a-z]\w*\.[\w.]+|\b(?:module|return|call|do|else)\b",
    "number": _NUMBER,
}
_SYNTAX = {
    "python": {
        "comment": r"#.*",
        "string": rf'""".*?(?:"""|$)|{_STRING}|' + r"'(?:[^'\\\n]|\\.)*'",
        "keyword": rf"\b(?:{'|'.join(keyword.kwlist)})\b",
        "symbol": r"\b[A-Za-z_]\w*(?=\()",
        "number": _NUMBER,
    },
    "jaxpr": {
        "type": rf"\b(?:{_SCALAR})\[[^\]\n]*\]",
        "keyword": r"(?<= = )[a-z_][\w-]*|\b(?:lambda|let|in|return)\b",
        "value": r"\b[a-z]+(?=:)",
        "number": _NUMBER,
    },
    **dict.fromkeys(("mlir", "optimized", "bufferized", "loops"), _MLIR),
    "llvm": {
        "comment": r";.*",
        "string": _STRING,
        "value": r"%[\w.$-]+|^[\w.$-]+:",
        "symbol": r"[@#!][\w.$]+",
        "keyword": r"(?<= = )(?:tail )?[a-z]+|(?<=^  )(?:tail )?[a-z]+|^(?:define|declare)",
        "type": r"\b(?:i\d+|half|bfloat|float|double|ptr|void|label)\b",
        "number": _NUMBER,
    },
    "asm": {
        "comment": r"(?:# |// ).*|^\s*\.[a-z]\w*\s.*",
        "symbol": r"^[\w.$]+:|\.L\w+",
        "keyword": r"(?<=^\t)[\w.]+",
        "value": r"%\w+",
        "number": _NUMBER,
    },
}
_ANSI = {
    "comment": 2,
    "string": 32,
    "value": 34,
    "symbol": 33,
    "type": 36,
    "keyword": 35,
    "number": 31,
}


@functools.cache
def _pattern(stage: str) -> re.Pattern[str]:
    kinds = (f"(?P<{kind}>{pattern})" for kind, pattern in _SYNTAX[stage].items())
    return re.compile("|".join(kinds), re.MULTILINE)


def _tokens(text: str, stage: str) -> Iterator[tuple[str | None, str]]:
    end = 0
    for found in _pattern(stage).finditer(text):
        yield None, text[end : found.start()]
        yield found.lastgroup, found[0]
        end = found.end()
    yield None, text[end:]


def for_terminal(text: str, stage: str) -> str:
    tokens = _tokens(text, stage)
    return "".join(f"\033[{_ANSI[kind]}m{part}\033[0m" if kind else part for kind, part in tokens)


def for_page(text: str, stage: str) -> str:
    escaped = ((kind, html.escape(part)) for kind, part in _tokens(text, stage))
    return "".join(f'<i class="{kind}">{part}</i>' if kind else part for kind, part in escaped)
