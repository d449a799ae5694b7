"""Turns values into Jupyter MIME bundles, by IPython's display protocol."""

from __future__ import annotations

import binascii
import io
import json
import os
import sys

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}

# The parts that mark the display of a final expression. glovebox_notebook.py sets this.
value_marks: dict[str, str] = {}
_marks: dict[str, str] = {}


def data_parts(value: object) -> dict[str, str]:
    """glovebox_notebook.py replaces this."""
    return {}


class Handle:
    """What display(display_id=True) returns. A result cannot change, so an update is one more display."""

    def __init__(self, display_id: str) -> None:
        self.display_id = display_id

    def display(self, value: object, **options: Any) -> None:
        display(value, **options)

    update = display


def display(
    *objects: Any,
    raw: bool = False,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
    display_id: str | bool | None = None,
    update: bool = False,
    **_: object,
) -> Handle | None:
    for value in objects:
        if raw:
            publish(value)
        elif own_way := _method(value, "_ipython_display_"):
            own_way()
        else:
            publish(_bundle(value, include, exclude))
    return Handle(os.urandom(16).hex() if display_id is True else display_id) if display_id and not update else None


def show_value(value: object) -> None:
    """Shows the value of a final expression."""
    first = value[0] if isinstance(value, list) and value else value
    artist = sys.modules.get("matplotlib.artist")
    _marks.update(value_marks)
    try:
        if artist and isinstance(first, artist.Artist) and first.figure:
            show_figure(first.figure)
        elif not isinstance(value, Handle):
            try:
                display(value)
            except Exception:
                pass  # a script that never asked for a display must not fail over one
    finally:
        _marks.clear()


def show_figure(figure: Any) -> None:
    publish({"text/plain": repr(figure), "image/png": _render(figure), **data_parts(figure)})
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)


def publish(data: dict[str, Any], *_: object, **__: object) -> None:
    """Every value of a bundle becomes text: bytes in base64, and the data of a JSON type as JSON."""
    bundle = {}
    for mime, value in data.items():
        if isinstance(value, bytes):
            bundle[mime] = value.decode(errors="replace") if mime == "image/svg+xml" else _base64(value)
        elif isinstance(value, str):
            bundle[mime] = value
        elif value is not None and mime.endswith("json"):
            bundle[mime] = worker.standard("glovebox_params").to_json(value)
    if bundle:
        worker.report("display", json.dumps({**bundle, **_marks}, ensure_ascii=False))


def _bundle(value: Any, include: Collection[str] | None, exclude: Collection[str] | None) -> dict[str, Any]:
    given = _ask(value, "_repr_mimebundle_", include=include, exclude=exclude)
    bundle = dict(given) if isinstance(given, dict) else {}
    if "text/plain" not in bundle:
        bundle["text/plain"] = _plain_text(value)
    for mime, name in METHODS.items():
        if mime not in bundle:
            bundle[mime] = _ask(value, name)
    if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        bundle["image/png"] = _render(value)
    bundle.update({mime: data for mime, data in data_parts(value).items() if bundle.get(mime) is None})
    return {mime: data for mime, data in bundle.items() if (not include or mime in include) and mime not in (exclude or ())}


def _plain_text(value: object) -> str | None:
    try:
        if _method(value, "_repr_pretty_") and "IPython" in sys.modules:
            return str(__import__("IPython.lib.pretty", fromlist=["pretty"]).pretty(value))
        return repr(value)
    except Exception:
        return None


def _method(value: object, name: str) -> Any:
    """Passes over a class, whose methods are its instances', and an object that claims to have any attribute."""
    try:
        if isinstance(value, type) or hasattr(value, "_no_object_has_this_attribute_"):
            return None
        method = getattr(value, name, None)
    except Exception:
        return None
    return method if callable(method) else None


def _ask(value: object, name: str, **arguments: object) -> Any:
    """Returns a representation without its metadata, or None if the value cannot give that one."""
    method = _method(value, name)
    try:
        data = method and method(**arguments)
    except Exception:
        return None
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data


def _render(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    return image.getvalue()


def _base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()
