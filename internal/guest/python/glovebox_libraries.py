"""Changes a few libraries as they are imported, so that they behave as in a notebook."""

from __future__ import annotations

import os
import sys

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def find_spec(name: str, path: Any) -> Any:
    if name == "matplotlib.pyplot":
        _quiet_font_cache()
    spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
    if spec and getattr(spec.loader, "name", None) == name:  # an archive's loader serves other modules too
        load = spec.loader.exec_module

        def load_and_adapt(module: Any) -> None:
            load(module)
            ADAPTERS[name](module)

        spec.loader.exec_module = load_and_adapt
    return spec


def _displays() -> Any:
    return worker.standard("glovebox_display")


def show_figures(*_: object, **__: object) -> None:
    """Is pyplot's show(), whichever backend the code picks."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            _displays().show_figure(pyplot.figure(number))


def _pyplot(pyplot: Any) -> None:
    pyplot.show = show_figures
    pyplot.Figure.show = lambda figure, warn=True: _displays().show_figure(figure)
    if worker.notebook:
        worker.standard("glovebox_charts").remember_boxes(pyplot.Axes)


def _quiet_font_cache() -> None:
    """Every sandbox starts with an empty home, so matplotlib's notice would be in every stderr."""
    sys.modules["logging"].getLogger("matplotlib.font_manager").addFilter(lambda record: "font cache" not in str(record.msg))


def _text(module: Any) -> None:
    def with_fonts(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(text: Any, *arguments: Any, **options: Any) -> Any:
            if not text.get_text().isascii():
                worker.standard("glovebox_fonts").cover(text)
            return method(text, *arguments, **options)

        return sys.modules["functools"].wraps(method)(call)  # type: ignore[no-any-return]

    module.Text.draw = with_fonts(module.Text.draw)
    module.Text.get_window_extent = with_fonts(module.Text.get_window_extent)


def _pillow(module: Any) -> None:
    def show(image: Any, *_: object, **__: object) -> None:
        fits_png = image.mode in ("1", "L", "LA", "P", "I", "I;16", "RGB", "RGBA")
        picture = image if fits_png else image.convert("RGB")
        _displays().publish({"text/plain": repr(image), "image/png": picture._repr_png_()})

    module.Image.show = show
    if worker.notebook:
        worker.standard("glovebox_notebook").show_saved_images(module.Image)


def _plotly(module: Any) -> None:
    own_show = module.show

    def show(figure: Any, renderer: str | None = None, *arguments: Any, **options: Any) -> None:
        if renderer in ("png", "jpeg", "jpg", "svg", "pdf", "json") and "IPython" in sys.modules:
            own_show(figure, renderer, *arguments, **options)
            return
        data = sys.modules["plotly.io"].to_json(figure, validate=options.get("validate", True))
        _displays().publish({"text/plain": repr(figure), "application/vnd.plotly.v1+json": data})

    module.show = show
    if "PLOTLY_RENDERER" not in os.environ:  # without one, a figure that is displayed prints itself
        module.renderers.default = "plotly_mimetype"


def _ipython(module: Any) -> None:
    """Without a shell, IPython's own functions would print the objects."""
    if "DisplayHandle" in vars(module):
        module.display, module.publish_display_data = _displays().display, _displays().publish
        module.clear_output = lambda wait=False: None


def _spawn(module: Any) -> None:
    prepare = module.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        data = prepare(name)
        if worker.kept:  # no file holds the cells, and running them again would repeat their effects
            data.pop("init_main_from_path", None)
        data["glovebox"] = worker.standard("glovebox_spawn").Preparation()
        return data

    module.get_preparation_data = get_preparation_data


# glovebox_worker.py has the same names.
ADAPTERS = {
    "matplotlib.pyplot": _pyplot,
    "matplotlib.text": _text,
    "PIL.Image": _pillow,
    "plotly.io._renderers": _plotly,
    "IPython.core.display": _ipython,
    "IPython.core.display_functions": _ipython,
    "multiprocessing.spawn": _spawn,
}
