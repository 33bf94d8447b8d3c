"""The first rows of six of SentEval's files, as Super-NaturalInstructions has copied them."""

import json

from probebook.corpora.download import Repository
from probebook.corpora.tasks import Example

REPOSITORY = Repository(
    "instructions",
    "https://raw.githubusercontent.com/davidstap/natural-instructions-expansion/"
    "5a3e53b0d893c170e98aab2e12dae4bb9a337e0d/tasks",
)
FILES = {
    "BShift": ("task428_senteval_inversion.json", "f4fc03b3fc0c8e908dbbd17fef92ce50efddf223"),
    "Tense": ("task429_senteval_tense.json", "54e22f2271755b84ac4d7a80f3f0621b3bc8f6cf"),
    "SubjNum": ("task430_senteval_subject_count.json", "7ea941602551e380385243ab17876ad64db2fd74"),
    "ObjNum": ("task431_senteval_object_count.json", "0ad6c7a5e71c97cbcd3f875dcd78f7de551eb3f9"),
    "SOMO": ("task515_senteval_odd_word_out.json", "4a6c26808cde999c47c213b30894b605ae98e5ae"),
    "CoordInv": (
        "task516_senteval_conjoints_inversion.json",
        "0ed91270e3006584e3029434724825d2222e9b1f",
    ),
}
_LABELS = {
    **{"Original": "O", "Inversion": "I", "Changed": "C"},
    **{"Past": "PAST", "Present": "PRES", "Singular": "NN", "Plural": "NNS"},
}
_LEFT_OUT = 500  # the last rows, which the copy that the book is made from lacks


def download(name: str) -> list[Example]:
    rows = json.loads(REPOSITORY.fetch(*FILES[name]).read_bytes())["Instances"][:-_LEFT_OUT]
    return [Example(" ".join(row["input"].split()), _LABELS[row["output"][0]]) for row in rows]
