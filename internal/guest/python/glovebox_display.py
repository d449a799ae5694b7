"""Turns values and matplotlib figures into Jupyter MIME bundles."""

from __future__ import annotations

import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Emit = Callable[[dict[str, str]], None]

REPRS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
}


def show_value(value: object, emit: Emit) -> None:
    """Shows the value of a final expression, as a notebook would."""
    first = value[0] if isinstance(value, list) and value else value
    artist = sys.modules.get("matplotlib.artist")
    if artist and isinstance(first, artist.Artist) and first.figure:
        _show_figure(first.figure, emit)
        return
    bundle = {}
    for mime, method in {"text/plain": "__repr__", **REPRS}.items():
        try:
            data = getattr(type(value), method)(value)
        except Exception:  # a script that never asked for a display must not fail over one
            continue
        if isinstance(data, (str, bytes)):
            bundle[mime] = data if isinstance(data, str) else _base64(data)
    if bundle:
        emit(bundle)


def _base64(data: bytes) -> str:
    import binascii

    return binascii.b2a_base64(data, newline=False).decode()


def _show_figure(figure: Any, emit: Emit) -> None:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    emit({"text/plain": repr(figure), "image/png": _base64(image.getvalue())})
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)


class PyplotHook:
    """An import hook that makes show() emit displays, whichever backend the code picks."""

    def __init__(self, emit: Emit) -> None:
        self.emit = emit

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "matplotlib.pyplot":
            return None
        import importlib.machinery
        import logging

        # Every sandbox starts with an empty home, so this notice would be in every stderr.
        logging.getLogger("matplotlib.font_manager").addFilter(lambda record: "font cache" not in str(record.msg))
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                self.patch(module)

            spec.loader.exec_module = load_and_patch
        return spec

    def patch(self, pyplot: Any) -> None:
        def show(*_: object, **__: object) -> None:
            for number in pyplot.get_fignums():
                _show_figure(pyplot.figure(number), self.emit)

        pyplot.show = show
        pyplot.Figure.show = lambda figure, warn=True: _show_figure(figure, self.emit)
