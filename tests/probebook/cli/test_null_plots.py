import re

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

from probebook.cli import null_plots
from probebook.paths import PROJECT


def _drawn(*runs, claims="M10"):
    values = pd.DataFrame(runs, columns=["version", "value", "low", "high"])
    values = values.assign(id="M10", statistic="<b>ρ", rule="≥ −0.5", role="required")
    return BeautifulSoup(null_plots.plots(values, claims), "html.parser")


def test_values_and_the_threshold_share_one_scale():
    page = _drawn(
        ("pretrained", 1.0, 0.5, 1.5),
        ("random weights", 0.0, -0.5, 0.5),
        ("random weights 2", 0.5, 0.0, np.inf),
        ("shuffled labels", np.nan, np.nan, np.nan),
    )
    assert [dot["cx"] for dot in page.select("circle")] == ["73.5%", "26.5%", "50.0%"]
    assert {line["x1"] for line in page.select(".limit")} == {"3.0%"}
    assert page.select(".random line")[-1]["x2"] == "97.0%"
    assert [span.text for span in page.select("span")][1::2] == [
        "1.00",
        "0.00 to 0.50",
        "undefined",
    ]
    assert page.b.text == "<b>ρ (rule: ≥ −0.5)"


def test_counts_have_no_decimals():
    page = _drawn(("pretrained", 2.0, 0.0, 5.0), ("random weights", 5.0, 3.0, 5.0))
    assert [span.text for span in page.select("span")][1::2] == ["2", "5"]


def test_a_claim_with_no_nulls_draws_nothing():
    assert not _drawn(("pretrained", 1.0, 0.5, 1.5), claims="M11").text


def test_every_claim_that_has_nulls_is_drawn_in_its_chapter():
    texts = {file.stem[3:]: file.read_text("utf-8") for file in PROJECT.glob("notebooks/*.py")}
    tried = re.findall(r'"([MN]\d+)": ', texts[null_plots.NULLS])
    drawn = {
        claim: name
        for name, text in texts.items()
        for claim in " ".join(null_plots.MARK.findall(text)).split()
    }
    assert len(tried) > 20
    assert drawn == {claim: null_plots.rules()[claim].chapter for claim in tried}
