"""Minimal pairs for number and tense, from templates. A language model chose the words."""

import random

import pandas as pd

# Each takes a plain -s, and each verb a plain -ed.
_NOUNS = """key door book farmer doctor lamp horse student window letter river teacher chair garden
painter bird ticket road soldier bottle table singer wall pilot car flower driver bridge dog basket
writer tree coat nurse boat picture player engine stone lawyer shop camera sailor tower farm actor
pillow judge""".split()
_VERBS = """walk work wait play look jump rest talk stay land sail camp paint hunt call climb wander
shout cook laugh turn park pray crawl lean listen return appear remain train""".split()
_PREPOSITIONS = ("near", "behind", "beside", "by")
_FITTING = 40  # pairs


def templates(tested: int) -> dict[str, pd.DataFrame]:
    """Pairs by property. The splits share no noun or verb; attractors get a random number."""
    rng, made = random.Random(0), {"number": [], "tense": []}  # type: ignore[var-annotated]
    for split, count, part in [("train", _FITTING, (0, 1)), ("test", tested, (2,))]:
        nouns, verbs = (
            [w for at, w in enumerate(words) if at % 3 in part] for words in (_NOUNS, _VERBS)
        )
        for at in range(count):
            noun, verb = nouns[at % len(nouns)], verbs[at % len(verbs)]
            attractor = rng.choice([n for n in nouns if n != noun]) + rng.choice(["", "s"])
            place, who = f"{rng.choice(_PREPOSITIONS)} the {attractor}", rng.choice(["She", "He"])
            forms = {
                "number": (f"The {{}} {place} [MASK] here .", (noun, "is"), (f"{noun}s", "are")),
                "tense": (
                    f"{who} {{}} {place} and [MASK] sad .",
                    (f"{verb}s", "is"),
                    (f"{verb}ed", "was"),
                ),
            }
            for name, (template, *sides) in forms.items():
                (word, answer), (other, other_answer) = rng.sample(sides, 2)
                prompts = template.format(word), template.format(other)
                made[name].append((*prompts, answer, other_answer, split))
    columns = ["text", "source", "answer", "source_answer", "split"]
    return {name: pd.DataFrame(rows, columns=columns) for name, rows in made.items()}
