"""A report as one HTML file, which needs no other file and no network."""

import mimetypes
from base64 import b64encode
from importlib import resources
from pathlib import Path
from urllib.parse import unquote

from bs4 import BeautifulSoup

NAME = "report.html"
# The code, and what belongs to the book's theme.
_LEFT_OUT = "details.hide, .cell_input, .headerlink"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Probebook report</title>
<style>
:root {{ --pst-color-surface: #f3f4f5; --pst-color-text-muted: #555; --pst-color-border: #ccc; }}
body {{ max-width: 50rem; margin: auto; padding: 1rem; font: 1rem/1.6 system-ui, sans-serif; }}
table {{ border-collapse: collapse; }}
th, td {{ padding: 0.25em 0.5em; border-bottom: 1px solid #ddd; }}
.eqno {{ display: none; }}
div.math svg {{ max-width: 100%; }}
{style}
</style>
<body>
{article}
<script>{script}</script>
<script>MathJax = {{ options: {{ enableMenu: false, processHtmlClass: "math" }} }};</script>
<script>{mathjax}</script>
"""


def page(compiled: Path) -> bytes:
    """From the report's compiled page. It holds the figures and their CSVs, but no other file."""

    def embedded(link: object) -> str:
        file = compiled.parent / unquote(str(link))
        return (
            f"data:{mimetypes.guess_type(file)[0]};base64,{b64encode(file.read_bytes()).decode()}"
        )

    article = BeautifulSoup(compiled.read_text("utf-8"), "html.parser").select("article")[0]
    for element in article.select(_LEFT_OUT):
        element.decompose()
    for link in article.select(".result-caption a"):
        if link.get_text() == "CSV":
            link["download"], link["href"] = Path(str(link["href"])).name, embedded(link["href"])
        else:
            link.decompose()
    for link in article.select("a[href]"):
        if not str(link["href"]).startswith(("#", "data:", "https:")):
            link.unwrap()
    for image in article.select("img"):
        image["src"] = embedded(image["src"])
        del image["loading"]
    # The SVG renderer, since the usual one loads fonts.
    mathjax = resources.files("sphinx-mathjax-offline") / "static" / "mathjax" / "tex-svg.js"
    static = compiled.parent / "_static"
    return _PAGE.format(
        style=(static / "probebook.css").read_text("utf-8"),
        script=(static / "probebook.js").read_text("utf-8"),
        mathjax=mathjax.read_text("utf-8"),
        article=article,
    ).encode()
