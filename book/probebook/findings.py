"""Written findings: prose about the reference edition, which stands only while its asserts pass."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.figure import Figure

from probebook import markup

Assertion = Callable[[], Figure | None]


@dataclass(frozen=True)
class Finding:
    """A function's docstring, of which the first paragraph is the `lead`."""

    name: str
    lead: str
    rest: str

    @classmethod
    def of(cls, function: Assertion) -> "Finding":
        lead, _, rest = (inspect.getdoc(function) or "").partition("\n\n")
        return cls(function.__name__.replace("_", "-"), " ".join(lead.split()), rest)

    @property
    def text(self) -> str:
        return f'<div class="finding" id="{self.name}">\n\n**{self.lead}** {self.rest}\n\n</div>'

    @property
    def withdrawal(self) -> str:
        text = f"The results above no longer bear out what was written here: *{self.lead}*"
        return markup.callout("A finding is withdrawn.", text, "warning")
