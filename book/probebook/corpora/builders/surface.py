"""SentLen and WC."""

from bisect import bisect_left
from collections import Counter

from lib.errors import Unavailable
from lib.support.scripts import is_word
from probebook.corpora.builders.sampling import (
    Request,
    Splits,
    deal,
    make_rounds,
    shrinking_scales,
    shuffled,
    word_classes,
)
from probebook.corpora.parses import Corpus

_BIN_ENDS = (8, 12, 16, 20, 25, 28)
_FIRST_RANK = 2000
_RANK_STEP = 50


def sentence_length(corpus: Corpus, request: Request) -> Splits:
    parses = shuffled(corpus.parses, request.rng)
    examples = (parse.example(str(bisect_left(_BIN_ENDS, len(parse)))) for parse in parses)
    return deal(make_rounds(examples, [str(bin) for bin in range(len(_BIN_ENDS))]), request)


def word_content(corpus: Corpus, request: Request) -> Splits:
    """Words of four or more letters from rank 2001 on, or from the nearest rank that fills."""
    parses = shuffled(corpus.parses, request.rng)
    counts = corpus.word_counts
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    places: dict[str, list[tuple[int, int]]] = {
        word: [] for word in ranked if len(word) >= 4 and is_word(word)
    }
    for number, parse in enumerate(parses):
        for index, word in enumerate(parse.words):
            if word.lower() in places:
                places[word.lower()].append((number, index))
    windows = [
        [word for word in ranked[start : start + 5000] if word in places]
        for start in range(_FIRST_RANK, -1, -_RANK_STEP)
    ]
    for scale in shrinking_scales():
        train_size = int(request.sentences[0] * scale)
        if scale < 1 and train_size < 300:
            break
        classes = word_classes(train_size)
        needed = sum(request.rounds(classes, scale))
        for window in windows:
            words = window[:classes]
            if len(words) < classes or counts[words[-1]] < needed:
                continue
            hits = Counter(number for word in words for number, _ in places[word])
            alone = {word: [p for p in places[word] if hits[p[0]] == 1][:needed] for word in words}
            if all(len(uses) == needed for uses in alone.values()):
                examples = (parses[n].example(word, i) for word in words for n, i in alone[word])
                return deal(make_rounds(examples, words), request)
    raise Unavailable("no ten words are frequent enough to give 30 training sentences each")
