import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
import seaborn as sns

from lib import plots
from probebook import figures


@pytest.fixture
def four():
    matplotlib.use("agg")
    figure, axes = plots.panels("abcd", sharex=False)
    yield figure, axes
    plt.close(figure)


def test_the_table_has_every_mark(four):
    figure, (lines, bars, tokens, heat) = four
    ours = pd.DataFrame({"layer": [1, 1, 2, 2], "accuracy": [0.5, 0.7, 0.8, 0.8]})
    plots.accuracy(lines, ours, pd.DataFrame({"layer": [1], "accuracy": [0.9]}), 0.25)
    bars.barh(["x", "y"], [3, -4], label="count")
    cells = pd.DataFrame({"layer": [1, 1, 2, 2], "position": [0, 1] * 2, "token": ["a", "b"] * 2})
    plots.token_map(tokens, cells.assign(weight=[1, 2, 3, 4]), "weight")
    sns.heatmap(pd.DataFrame([[5, 6], [7, 8]], ["p", "q"], ["r", "s"]), ax=heat)
    table = figures.drawn(figure).fillna("")
    assert [[cell for cell in row if cell != ""] for row in table.to_numpy()] == [
        ["1. a", "this run", "line", 1, 0.6],
        ["1. a", "this run", "line", 2, 0.8],
        ["1. a", "published", "dashed line", 1, 0.9],
        ["1. a", "commonest label", "dotted line", 0.25],
        ["1. a", "this run", "range", 1, 0.5, 0.7],
        ["1. a", "this run", "range", 2, 0.8, 0.8],
        ["2. b", "count", "bar", 3, "x"],
        ["2. b", "count", "bar", -4, "y"],
        *(["3. c", "cell", *cell] for cell in zip("abab", [1, 1, 2, 2], [1, 2, 3, 4], strict=True)),
        *(["4. d", "cell", *cell] for cell in zip("rsrs", "ppqq", [5, 6, 7, 8], strict=True)),
    ]


@pytest.mark.filterwarnings("error:constrained_layout not applied")
@pytest.mark.parametrize(("titles", "shaded"), [("abcd" * 6, 24), ("ab", 1)])
def test_on_a_phone_a_panels_own_colour_bar_is_whole_and_as_high_as_the_panel(titles, shaded):
    figure, axes = plots.panels(titles, height=2.7)
    axes = axes[:shaded]
    bars = [figure.colorbar(ax.imshow([[-1, 1]], aspect="auto"), ax=ax).ax for ax in axes]
    figure.canvas.draw()  # as it is at full width first
    figures.narrow(figure)
    figure.canvas.draw()
    plt.close(figure)
    for ax, bar in zip(axes, bars, strict=True):
        assert bar.bbox.height == pytest.approx(ax.bbox.height, rel=0.2)
        assert bar.get_tightbbox().x1 <= figure.bbox.x1


def test_on_a_phone_colour_bars_leave_room_for_the_tokens():
    figure, axes = plots.panels("abcd", height=2.7)
    for ax in axes:
        figure.colorbar(ax.imshow([range(10)], aspect="auto"), ax=ax)
        ax.set_xticks(range(10), ["lantern"] * 10, rotation=90)
    figures.narrow(figure)
    figure.canvas.draw()
    plt.close(figure)
    boxes = [label.get_window_extent() for ax in axes for label in ax.get_xticklabels()]
    assert {box.count_overlaps(boxes) for box in boxes} == {1}


def test_on_a_phone_a_dense_heat_map_keeps_only_its_bold_numbers():
    figure, (ax,) = plots.panels([""])
    sns.heatmap([range(12)] * 10, annot=True, ax=ax)
    ax.texts[5].set_weight("bold")
    figures.narrow(figure)
    plt.close(figure)
    assert [text.get_text() for text in ax.texts if text.get_visible()] == ["5"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "3", "6", "9"]


def test_on_a_phone_no_panel_covers_another(four):
    figure, axes = four
    figures.narrow(figure)
    figure.canvas.draw()
    boxes = [ax.get_tightbbox() for ax in axes]
    assert figure.get_figwidth() == plots.PHONE_WIDTH
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4
    assert min(box.width for box in boxes) > 0.4 * figure.bbox.width


def test_a_single_layer_has_its_interval_and_a_whole_number():
    _, (ax,) = plots.panels([""])
    plots.interval_curve(ax, pd.DataFrame({"layer": [3], "value": 0.8, "low": 0.7, "high": 0.9}))
    left, right = ax.get_xlim()
    assert [tick for tick in ax.get_xticks() if left <= tick <= right] == [3]
    assert ax.collections[0].get_segments()[0].tolist() == [[3, 0.7], [3, 0.9]]
