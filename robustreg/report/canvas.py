"""The class of our figures. Importing it loads matplotlib."""

import io

from matplotlib.figure import Figure


class ReportFigure(Figure):
    """A figure that pyplot does not hold, yet shows in a notebook and opens with `show()`."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot and open its window."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()
