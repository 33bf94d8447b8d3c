"""`probebook cache`."""

from collections import defaultdict
from contextlib import suppress

from lib.store.budget import Entry, budget, entries, in_use, leased
from lib.store.entries import Missing, Store
from lib.support.phrases import size_text


def list_cache() -> None:
    store = Store()
    stored = entries(store)
    groups = defaultdict(list)
    for entry in stored:
        groups[_title(store, entry)].append(entry.size)
    total = size_text(sum(entry.size for entry in stored))
    print(f"{store.root}: {total} of a budget of {size_text(budget())}")
    print(f"{'size':>10}{'entries':>9}  kind")
    for title, sizes in sorted(groups.items(), key=lambda group: -sum(group[1])):
        print(f"{size_text(sum(sizes)):>10}{len(sizes):>9,}  {title}")


def clear_cache(*, only_vectors: bool) -> None:
    store = Store()
    with store.lock("eviction"):
        held, busy = leased(store), in_use(store)
        keep_results = only_vectors or busy
        doomed = [
            entry
            for entry in entries(store)
            if entry.name not in held and (entry.kind == "vectors" or not keep_results)
        ]
        for entry in doomed:
            store.remove(store.root / entry.name)
    store.sweep()
    print(f"Freed {size_text(sum(entry.size for entry in doomed))} in {store.root}.")
    if busy:
        print("A build is running, so the vectors that it is reading and all results were kept.")


def _title(store: Store, entry: Entry) -> str:
    if entry.kind == "vectors":
        with suppress(Missing):
            contents = store.contents(*entry.name.rsplit("/", 1))
            return f"vectors of {contents.get('model', 'an unnamed model')}"
    return entry.kind
