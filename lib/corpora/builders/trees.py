"""TreeDepth and TopConst, as analogues on the dependency tree."""

from collections import Counter

from lib.corpora.builders.sampling import (
    Request,
    Round,
    Splits,
    deal,
    group,
    make_rounds,
    shortfall,
    shuffled,
)
from lib.corpora.inversions import is_punctuation
from lib.corpora.parses import LONGEST, SHORTEST, Corpus, Parse
from lib.support.scripts import ends_sentence

_MOST_PATTERNS = 20
_OTHER = "OTHER"


def depth(parse: Parse) -> int:
    """Words on the longest path from the root, the root included."""
    return max(len(parse.path_to_root(index)) for index in range(len(parse)))


def tree_depth(corpus: Corpus, request: Request) -> Splits:
    """The sentences of a round have the same length, so length says nothing about depth."""
    cells = group(shuffled(corpus.parses, request.rng), lambda parse: (len(parse), depth(parse)))
    lengths = range(SHORTEST, LONGEST + 1)

    def available(run: range) -> int:
        return sum(min(len(cells.get((length, d), [])) for d in run) for length in lengths)

    runs = [range(low, high) for low in range(2, 14) for high in range(low + 3, 17)]
    full = [run for run in runs if available(run) >= sum(request.rounds(len(run)))]
    if full:
        chosen = max(full, key=lambda run: (len(run), available(run)))
    else:
        chosen = max(runs, key=lambda run: available(run) * len(run))
    rounds: list[Round] = []
    for length in lengths:
        examples = (parse.example(str(d)) for d in chosen for parse in cells.get((length, d), []))
        rounds += make_rounds(examples, [str(d) for d in chosen])
    return deal(shuffled(rounds, request.rng), request)


def top_pattern(parse: Parse) -> str | None:
    """Such as `nsubj_ROOT_obj_.`; None with inner punctuation there, or no final mark."""
    root = parse.root
    *inner, last = sorted([root, *parse.dependents(root)])
    if last != len(parse) - 1 or not ends_sentence(parse.words[last]):
        return None
    if any(is_punctuation(parse.words[index]) for index in inner):
        return None
    return "_".join([*("ROOT" if i == root else parse.relation(i) for i in inner), "."])


def top_constituents(corpus: Corpus, request: Request) -> Splits:
    """The commonest patterns and OTHER: as many as fill the splits, or as can be learnt."""
    parses = shuffled(corpus.parses, request.rng)
    patterned = [(parse, pattern) for parse in parses if (pattern := top_pattern(parse))]
    counts = Counter(pattern for _, pattern in patterned)
    ranked = sorted(counts, key=lambda pattern: (-counts[pattern], pattern))
    usable = None
    splits: Splits = [[], [], []]
    for classes in range(min(_MOST_PATTERNS, len(ranked)), 2, -1):
        if usable and classes < _MOST_PATTERNS // 2:
            break
        named = ranked[: classes - 1]
        examples = (parse.example(p if p in named else _OTHER) for parse, p in patterned)
        splits = deal(make_rounds(examples, [*named, _OTHER]), request)
        if not shortfall(splits, request):
            if [len(split) for split in splits] == request.rounds(classes):
                return splits
            usable = usable or splits
    return usable or splits
