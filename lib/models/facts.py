"""What one must know to speak of any model."""

from dataclasses import dataclass

from lib.support.depths import matching_layer

PAPERS_DEPTH = 12
PRECISIONS = ("float32", "bfloat16", "float16")
POOLINGS = ("mean", "cls", "last")


@dataclass(frozen=True)
class ModelFacts:
    """A model's depth and special tokens.

    Attributes:
        opening: The token put before each sentence, such as [CLS], if there is one.
        closing: The same after it, such as [SEP].
        summary_pooling: The one-token pooling that sees the whole sentence: `cls` or `last`.
    """

    label: str
    depth: int
    opening: str | None
    closing: str | None
    summary_pooling: str
    why_no_attention_norms: str | None

    @property
    def layers(self) -> list[int]:
        """The outputs of the blocks: 1 to `depth`."""
        return list(range(1, self.depth + 1))

    @property
    def summary_token(self) -> str:
        """What to call the token of `summary_pooling`."""
        return str(self.opening) if self.summary_pooling == "cls" else "last-token"

    def like(self, *layers: int) -> list[int]:
        """The layers at the same relative depths as these layers of BERT-base."""
        return sorted({matching_layer(layer, PAPERS_DEPTH, self.depth) for layer in layers})
