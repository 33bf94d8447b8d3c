"""A model with its own prediction head, and minimal pairs in its tokens."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import regex
import torch
from torch import Tensor

from lib.errors import InputError
from lib.models import checks, families
from lib.models.checkpoints import Checkpoint
from lib.models.resuming import Resumable, Run
from lib.models.running import borrowed
from lib.models.tokens import MASK, SPECIAL, TYPED, Tokens, markers_in, tokenize
from lib.support.devices import batch_scale, choose_device

_CURE = "Give a masked or a causal language model, such as bert-base-uncased or gpt2."
_SAME = "prompts that are the same to the model"
_CLOSING = regex.compile(r"[\p{Po}\p{Pe}\p{Pf}]")  # punctuation that touches the word before it


class Prompt(NamedTuple):
    tokens: Tokens
    place: int  # of the mask, or of a decoder's last token


class Pair(NamedTuple):
    text: Prompt
    source: Prompt
    answers: tuple[int, int]  # the text's, and the source's
    sites: list[tuple[int, int]]  # a position in the text, and that in the source which patches it


class Predictor:
    """A model with its head for predicting words, frozen and without dropout.

    Attributes:
        masked: Whether it fills in a mask, and so sees what follows the prediction.
    """

    @torch.no_grad()
    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device | None = None,
        *,
        special_tokens: bool = False,
    ) -> None:
        self._label, loaded = checkpoint.label, checkpoint.loaded
        self._opening = TYPED if special_tokens else ""
        if loaded:
            self._model, self._tokenizer = loaded.model, families.own_copy(loaded.tokenizer)
            if any(weight.dtype.itemsize == 2 for weight in self._model.parameters()):
                # In half precision, effects would come in steps of a quarter of a nat.
                self._model = deepcopy(self._model).float()
        else:
            self._model = _load(checkpoint).to(choose_device(device))
            self._tokenizer = families.load_tokenizer(checkpoint.tokenizer_folder)
        config, self.batch_scale = self._model.config, batch_scale(self._model.device)
        if config.is_encoder_decoder or self._model.get_output_embeddings() is None:
            raise _headless(self._label)
        self.masked = _is_masked(config)
        if self.masked and self._tokenizer.mask_token_id is None:
            raise InputError(
                f"The tokenizer of {self._label} has no mask. Name one with tokenizer=.",
                arguments=["tokenizer"],
            )
        self._limit = families.token_limit(self._model.base_model, self._tokenizer)
        failure = f"Cannot patch {self._label}"
        with families.explained(failure, "Choose another model."), borrowed(self._model):
            if not self.masked and self._looks_ahead():
                raise ValueError("it predicts the next word, but its tokens see later ones")
            for reuse in (not self.masked, False):  # some feed-forward parts take more than tokens
                self._resumable = Resumable(self._model, reuse=reuse)
                with suppress(TypeError, IndexError, RuntimeError, ValueError):
                    if shape := self._trial():
                        self.layers, self.width = shape
                        return
            raise ValueError("its blocks depend on more than the layer below")

    def _logits(self, ids: Sequence[Sequence[int]]) -> Tensor:
        inputs = torch.tensor(ids, device=self._model.device)
        return self._model(input_ids=inputs, return_dict=True).logits.float().cpu()

    def _looks_ahead(self) -> bool:
        first, second = self._logits([[7, 8, 9], [7, 8, 10]])[:, :2]
        return not torch.allclose(first, second, atol=1e-3, rtol=1e-3)

    def _trial(self) -> tuple[int, int] | None:
        """Layers and width, if going on from each layer gives what the model does.

        At layer 0 the middle token is another, and above it nothing is changed.
        """
        ids, answers = [[7, 8, 9], [7, 10, 9]], torch.tensor([[11, 12]] * 2)
        run = self._resumable.run(torch.tensor(ids), torch.tensor([2, 2]), answers)
        layers = torch.arange(len(run.states))
        donor, zeros = (layers == 0).long(), torch.zeros_like(layers)
        actual = self._resumable.resume(run, zeros, layers, zeros + 1, run.states[layers, donor, 1])
        expected = self._logits(ids)[donor, 2, 11:13].diff()[:, 0]
        fits = torch.allclose(actual, expected, atol=1e-3, rtol=1e-3)
        return (len(layers) - 1, run.states.shape[-1]) if fits else None

    def run(self, prompts: Sequence[Prompt], answers: Tensor) -> Run:
        """Run the model on prompts of one length, given the (prompts, 2) ids of their answers."""
        ids = torch.tensor([prompt.tokens.ids for prompt in prompts])
        with borrowed(self._model):
            return self._resumable.run(ids, torch.tensor([p.place for p in prompts]), answers)

    def resume(self, *arguments: Any) -> Tensor:
        """See `Resumable.resume`."""
        with borrowed(self._model):
            return self._resumable.resume(*arguments)

    def pair(self, text: str, source: str, answer: str, source_answer: str) -> Pair | str:
        """The pair, or why it is left out."""
        if self.masked and not (MASK in text and MASK in source):
            raise InputError(
                f"{self._label} is a masked model, and {text.replace(MASK, '[MASK]')[:60]!r} or "
                "its source has no [MASK]. Write that where the answer goes, or choose a decoder."
            )
        gap = "" if _CLOSING.match(answer) and _CLOSING.match(source_answer) else " "
        texts = [
            t if MASK in t else t + ("" if t[-1].isspace() else gap) + MASK for t in (text, source)
        ]
        if not self.masked:
            texts = [t[: t.index(MASK) + 1] for t in texts]
        if not all(t.replace(MASK, "").strip() for t in texts):
            return "having no word to predict from"
        first, second = prompts = [self._prompt(t) for t in texts]
        if any(prompt.tokens.cut for prompt in prompts):
            return "being longer than the model's limit"
        if first.tokens.ids == second.tokens.ids and text != source:
            late = texts[0] == texts[1]
            return "a changed word that comes after the prediction" if late else _SAME
        ids = [self._answer(texts[0], first, word) for word in (answer, source_answer)]
        if ids[0] is None or ids[1] is None:
            return "an answer that is not one token"
        if ids[0] == ids[1] and answer != source_answer:
            return "answers that the tokenizer does not tell apart"
        if (first.tokens.words, first.place) == (second.tokens.words, second.place):
            sites = [(at, at) for at in range(len(first.tokens))]
        elif (ours := _ends(first)).keys() == (theirs := _ends(second)).keys():
            sites = sorted({ours[word]: theirs[word] for word in ours}.items())
        else:
            return "prompts with different numbers of words"
        return Pair(first, second, (ids[0], ids[1]), sites)

    def margin(self, good: str, bad: str) -> float | str:
        """The log probability of one sentence less that of the other; or why they are left out."""
        first, second = self._tokens(good), self._tokens(bad)
        if first.cut or second.cut:
            return "being longer than the model's limit"
        if not self.masked and not self._start and first.ids[0] != second.ids[0]:
            return "a first token that cannot be scored, as the model has no mark to start from"
        return self.log_probability(good) - self.log_probability(bad)

    @property
    def _start(self) -> list[int]:
        """What a decoder reads before a text. Without a start token, one text follows another."""
        marks = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id
        return [mark for mark in marks if mark is not None][:1]

    @torch.no_grad()
    def log_probability(self, sentence: str) -> float:
        """A sentence's log probability; for a masked model, the pseudo-likelihood by token."""
        tokens = self._tokens(sentence)
        ids, in_text = torch.tensor(tokens.ids), torch.tensor(tokens.words) != SPECIAL
        wanted, places = ids[in_text], in_text.nonzero().flatten()
        if self.masked:
            inputs = ids.repeat(len(places), 1).scatter(
                1, places[:, None], self._tokenizer.mask_token_id
            )
            rows = torch.arange(len(places))
        else:
            # With no mark to start from, the first token cannot be scored.
            start = self._start if in_text[0] else []
            inputs, places = (
                torch.tensor([[*start, *tokens.ids][: self._limit]]),
                places + len(start) - 1,
            )
            wanted, places = wanted[places >= 0], places[places >= 0]
            rows = torch.zeros_like(places)
        total, size = 0.0, max(1, 512 // inputs.shape[1])
        with borrowed(self._model):
            for at in range(0, len(inputs), size):
                part, here = inputs[at : at + size], (rows >= at) & (rows < at + size)
                logits = self._model(input_ids=part.to(self._model.device), return_dict=True).logits
                chosen = logits[rows[here] - at, places[here]].float().cpu()
                total -= float(
                    torch.nn.functional.cross_entropy(chosen, wanted[here], reduction="sum")
                )
        return total

    def markers(self, texts: Sequence[str]) -> list[str]:
        """See `markers_in`."""
        return markers_in(self._tokenizer, [self._opening + text for text in texts])

    def _tokens(self, text: str) -> Tokens:
        (tokens,) = tokenize(self._tokenizer, [self._opening + text], limit=self._limit)
        checks.check_ids(self._label, [tokens], families.vocabulary_size(self._model))
        return tokens

    def _prompt(self, text: str) -> Prompt:
        if self.masked:
            tokens = self._tokens(text)
            return Prompt(
                tokens, 0 if tokens.cut else tokens.ids.index(self._tokenizer.mask_token_id)
            )
        tokens = self._tokens(text.removesuffix(MASK).removesuffix(" "))  # which is the answer's
        end = tokens.last + 1  # no closing mark may come before the answer
        parts = {name: getattr(tokens, name)[:end] for name in ("ids", "names", "texts", "words")}
        return Prompt(replace(tokens, **parts), end - 1)

    def _answer(self, text: str, prompt: Prompt, answer: str) -> int | None:
        """The answer's id in that place; None if it needs several, or changes its neighbours."""
        ids = self._tokens(text.replace(MASK, answer)).ids
        at = prompt.place + (not self.masked)
        before, after = prompt.tokens.ids[:at], prompt.tokens.ids[at + 1 :]
        closing = set(self._tokenizer.all_special_ids) - {self._tokenizer.unk_token_id}
        rest = ids[at + 1 :] if self.masked else tuple(n for n in ids[at + 1 :] if n not in closing)
        fits = len(ids) > at and (ids[:at], rest) == (before, after)
        return ids[at] if fits and ids[at] not in self._tokenizer.all_special_ids else None


def _ends(prompt: Prompt) -> dict[Any, int]:
    """The positions of each word's last token and core, of the marks, and of the prediction."""
    tokens = prompt.tokens
    spelt = zip(tokens.words, tokens.texts, strict=True)
    words = sorted({word for word, text in spelt if word != SPECIAL and not text.isspace()})
    marks = [at for at, word in enumerate(tokens.words) if word == SPECIAL]
    return {
        **{("end", word): tokens.pieces((word, word + 1))[1] - 1 for word in words},
        **{("core", word): tokens.core((word, word + 1)) for word in words},
        **{("mark", number): at for number, at in enumerate(marks)},
        "place": prompt.place,
    }


def _is_masked(config: Any) -> bool:
    from transformers import MODEL_FOR_MASKED_LM_MAPPING

    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)


def _headless(label: str) -> InputError:
    return InputError(f"{label} has no head that predicts a masked word or the next one. {_CURE}")


def _load(checkpoint: Checkpoint) -> Any:
    import transformers

    folder, options = checkpoint.folder, {"trust_remote_code": False}
    with families.explained(f"Cannot load the model in {folder}", _CURE), torch.random.fork_rng([]):
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        masked = _is_masked(config)
        if config.is_encoder_decoder or not (
            masked or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        ):
            raise _headless(checkpoint.label)
        kind: Any = (
            transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
        )
        model, report = kind.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, **options
        )
    if report["missing_keys"]:
        raise _headless(checkpoint.label)
    return model.eval().requires_grad_(False)
