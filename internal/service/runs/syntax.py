"""Compiles Python sources, and runs none of them."""

import ast
import re
import types

NOTEBOOK_LINE = re.compile(r"^([ \t]*)[%!].*$", re.MULTILINE)


def compiled_names(code: str) -> "tuple[str, ...]":
    """Returns the names at the top of a module, and "*" if a star import may add more."""
    module: types.CodeType = compile(code, "code", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return module.co_names + (("*",) if ("*",) in module.co_consts else ())


def fault(code: str, function: str) -> str:
    code = code.lstrip("\ufeff")
    try:
        try:
            names = compiled_names(code)
        except SyntaxError:
            names = compiled_names(NOTEBOOK_LINE.sub(r"\1pass", code))
    except SyntaxError as error:
        return f"has a syntax error in line {error.lineno}: {error.msg}"[:300]
    except (ValueError, RecursionError, MemoryError) as error:
        return f"cannot be compiled: {error}"[:300]
    return "" if function in names or "*" in names else f"defines no function {function}"


def main(params: "dict[str, list[dict[str, str]]]") -> "list[str]":
    return [fault(source["code"], source["function"]) for source in params["sources"]]
