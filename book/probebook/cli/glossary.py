"""Linking each term of the glossary where a page first uses it."""

import re
from collections.abc import Callable

from probebook.paths import PROJECT

# Code, mathematics, links, tags and headings are left as they are.
_NOT_PROSE = r"(?s:```.*?```|`[^`]*`|\$\$.*?\$\$|\$[^$]*\$|\[[^\]]*\]\([^)]*\)|<[^>]*>)|(?m:^#.*)"


def terms() -> list[str]:
    text = (PROJECT / "book" / "glossary.md").read_text("utf-8")
    return re.findall(r"^(\S.*)\n  \S", text.partition("{glossary}")[2], re.MULTILINE)


def linker() -> Callable[[str], str]:
    """For one page: give it each piece of its Markdown in turn."""
    known = {term.casefold(): term for term in sorted(terms(), key=len, reverse=True)}
    spelt = "|".join(re.escape(term).replace(r"\ ", r"\s") for term in known)
    pattern = re.compile(rf"{_NOT_PROSE}|(?<![\w-])({spelt})s?(?![\w-])", re.IGNORECASE)

    def link(found: re.Match[str]) -> str:
        term = known.pop(" ".join((found[1] or "").split()).casefold(), None)
        return f"{{term}}`{' '.join(found[0].split())} <{term}>`" if term else found[0]

    return lambda markdown: pattern.sub(link, markdown)
