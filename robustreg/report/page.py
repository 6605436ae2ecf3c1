"""Summaries and figures as one HTML file that loads nothing else."""

import base64
import html
import io
from collections.abc import Sequence

from robustreg.report.style import Figure
from robustreg.report.summary import Summary

_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 68em; margin: 2em auto; padding: 0 1em }
div { overflow-x: auto; margin-bottom: 2em }
h3 { font-size: 1.4em; border-bottom: 2px solid #0072B2 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.2em 0.8em; vertical-align: top }
thead th { border-bottom: 1px solid #222 }
thead + tbody tr:nth-child(even) { background: #f3f5f7 }
p { color: #555 }
img { max-width: 100% }
</style>"""


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    titles = "; ".join(filter(None, (panel.get_title() for panel in figure.axes))) or "Figure"
    source = base64.b64encode(buffer.getvalue()).decode("ascii")
    return f'<img alt="{html.escape(titles)}" src="data:image/png;base64,{source}">'


def page(sections: Sequence[Summary], figures: Sequence[Figure]) -> str:
    """The first section, the figures, then the other sections."""
    first, *rest = (section.to_html() for section in sections)
    title = f"<title>{html.escape(sections[0].title)}</title>"
    body = [first, *map(_image, figures), *rest]
    return "\n".join([_HEAD, title, "</head>", "<body>", *body, "</body>", "</html>", ""])
