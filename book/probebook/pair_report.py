"""The chapter on minimal pairs, which `probebook pairs` builds as a book of its own."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lib.errors import InputError
from probebook.report import Report
from probebook.settings import Settings

if TYPE_CHECKING:
    from lib.corpora.readers.pairs import Pairs
    from lib.experiments.intervening import PairStudy


def open_pairs(settings: Settings) -> "list[Pairs]":
    """The user's file, or else the templates."""
    from lib.corpora.builtin.pairs import templates
    from lib.corpora.readers.pairs import of_frame, read_pairs

    if settings.pairs is None:
        return [of_frame(name, own, []) for name, own in templates(settings.test_pairs).items()]
    path = Path(settings.pairs).expanduser()
    return [read_pairs(path, sheet=settings.sheet, encoding=settings.encoding)]


class PairReport(Report):
    _reads = "pairs"

    def pair_studies(self) -> "dict[str, PairStudy]":
        """Of each property and model, by a title. On the templates, the other models join in."""
        from lib.experiments.intervening import PairStudy

        live, own_file = self._live, self.settings.pairs is not None
        models = live.models[:1] if own_file else self.all_models(needed=False)
        studies, sets = {}, open_pairs(self.settings)
        for model in (model for model in models if model.random_seed is None):
            study = partial(self._study, model=model)
            try:
                for pairs in sets:
                    title = model.label if own_file else f"{model.label}, {pairs.name}"
                    studies[title] = PairStudy(pairs, model.on(live.device), study, live.runner)
                    for doubt in pairs.notes + [f"{title}: {own}" for own in studies[title].losses]:
                        self._doubt(doubt)
            except InputError as error:
                if own_file:
                    raise
                self.note(str(error))
        return studies or self.stop("None of this run's models can be patched.")

    def _study(self, table: Any, *, model: Any, **options: Any) -> Any:
        from lib.experiments.spans import fitted

        return self._live.study(fitted(table, [model], self._live.runner), [model], **options)
