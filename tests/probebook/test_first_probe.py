import pandas as pd
import pytest

from probebook.paths import PROJECT
from tests.kernel import kernel, run_all


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_the_plain_calls_and_study_agree(tiny_models, tmp_path, family):
    with kernel() as shell:
        run_all(shell, "00_first_probe", model=str(tiny_models[family]), out=str(tmp_path))
        gaps, shares = (shell.user_ns[name] for name in ("gaps", "shares"))
    assert gaps["accuracy"] <= 0.05 and gaps["saliency"] < 0.01
    assert isinstance(shares, pd.DataFrame) and shares["share"].abs().max() > 0.05


def test_an_edited_step_is_out_of_date_and_a_new_one_ends_the_replay(tiny_bert, tmp_path):
    text = (PROJECT / "notebooks/00_first_probe.py").read_text("utf-8")

    def shown(script, **parameters):
        with kernel() as shell:
            return run_all(shell, script, out=str(tmp_path), **parameters)

    shown(text, model=str(tiny_bert))
    assert "Out of date" not in shown(text, replay=str(tmp_path))
    assert "Out of date" in shown(text.replace("C=0.01", "C=1"), replay=str(tmp_path))
    assert "nothing called other" in shown(
        text.replace("first_numbers", "other"), replay=str(tmp_path)
    )
