"""TreeDepth and TopConst: from constituency trees, or else as analogues on the dependency tree."""

from collections import Counter

from lib.support.scripts import ends_sentence, is_punctuation
from probebook.corpora.builders.sampling import (
    Request,
    Round,
    Splits,
    deal,
    group,
    make_rounds,
    shortfall,
    shuffled,
)
from probebook.corpora.parses import LONGEST, SHORTEST, Corpus, Parse

_MOST_PATTERNS = 20
_OTHER = "OTHER"
_DEPTHS = range(5, 13)  # SentEval's
_MARKS = ("-LRB-", "-RRB-", "HYPH", "NFP")  # the tags of punctuation that are spelt in letters


def _sentences(corpus: Corpus, request: Request) -> list[Parse]:
    """The parses, shuffled; only those with constituency trees, if there are any."""
    return shuffled([p for p in corpus.parses if p.tree] or corpus.parses, request.rng)


def depth(parse: Parse) -> int:
    """The constituency tree's depth; or the words on the longest path to the root, inclusive."""
    if parse.tree:
        return int(parse.tree[0])
    return max(len(parse.path_to_root(index)) for index in range(len(parse)))


def tree_depth(corpus: Corpus, request: Request) -> Splits:
    """The sentences of a round have the same length, so length says nothing about depth."""
    parses = _sentences(corpus, request)
    cells = group(parses, lambda parse: (len(parse), depth(parse)))
    lengths = range(SHORTEST, LONGEST + 1)

    def available(run: range) -> int:
        return sum(min(len(cells.get((length, d), [])) for d in run) for length in lengths)

    runs = [range(low, high) for low in range(2, 14) for high in range(low + 3, 17)]
    if any(parse.tree for parse in parses):
        runs = [run for run in runs if run[0] in _DEPTHS and run[-1] in _DEPTHS]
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
    """A pattern like `NP_VP_.` or `nsubj_ROOT_obj_.`; None with inner marks, or no final one."""
    if parse.tree:
        top = list(map(str, parse.tree[1:]))
        plain = all(label[0].isalpha() and label not in _MARKS for label in top[:-1])
        return "_".join(top) if plain and top[1:] and top[-1] == "." else None
    root = parse.root
    *inner, last = sorted([root, *parse.dependents(root)])
    if last != len(parse) - 1 or not ends_sentence(parse.words[last]):
        return None
    if any(is_punctuation(parse.words[index]) for index in inner):
        return None
    return "_".join([*("ROOT" if i == root else parse.relation(i) for i in inner), "."])


def top_constituents(corpus: Corpus, request: Request) -> Splits:
    """The commonest patterns and OTHER: as many as fill the splits, or as can be learnt."""
    parses = _sentences(corpus, request)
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
