"""A chapter that teaches step by step, with the model's output shown after each step."""

from collections.abc import Callable, MutableMapping
from typing import Any

from lib.support.code import code_digest
from probebook.chapter import Chapter


class Lesson(Chapter):
    """It measures in several cells, and saves each one's value for a replay."""

    _reads = "example"

    def __init__(self, name: str, variables: MutableMapping[str, Any]) -> None:
        super().__init__(name, variables)
        self._steps: dict[str, dict[str, Any]] = {}
        if self._replayed:
            self._steps = self._replay(self._replayed, code="")

    def folders(self) -> tuple[str, str]:
        """Those of the model and its tokenizer, if plain `transformers` calls can run them."""
        from transformers import AutoConfig, logging

        logging.set_verbosity_error()  # or it reports the weights of the head that is left out
        logging.disable_progress_bar()
        model = self._live.models[0]
        config = AutoConfig.from_pretrained(model.folder)
        if config.is_encoder_decoder or hasattr(config, "num_decoder_layers"):  # T5's encoder too
            self.stop("These plain calls run an encoder or a decoder, and this model has both.")
        return str(model.folder), str(model.tokenizer_folder)

    def step(self, function: Callable[[], Any]) -> Any:
        """As `measure`, for one step, whose calls give their values at once."""
        name, code = function.__name__, code_digest(function, ignoring=(Chapter,))
        if not self._replayed:
            self._live.run(None)  # a build that only plans goes no further

            def steps() -> dict[str, Any]:
                return self._steps | {name: {"code": code, "value": function()}}

            self._steps = self._measure(steps, code="")
        elif name not in self._steps:
            self.stop(f"The saved results have no step called {name}. To run it, drop replay.")
        elif self._steps[name]["code"] != code:
            self._mark_outdated("the chapter's measuring code")
        return self._steps[name]["value"]
