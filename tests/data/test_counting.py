import tracemalloc

from seq2seq.data import counting


def test_counts_are_exact_and_ties_go_by_the_alphabet():
    assert counting.commonest(["cab", "cd", ["c", "d"]], 3) == ["c", "d", "a"]


def test_memory_is_bounded_and_a_word_that_is_frequent_only_late_is_found(monkeypatch):
    monkeypatch.setattr(counting, "_LEAST_KEPT", 100)

    def texts():
        yield from ([f"early{i % 100}"] for i in range(1000))  # these fill the table with counts of ten
        for i in range(50_000):  # and "late" comes less often than that between two prunings
            yield [f"rare{i}", "late"] if i % 25 == 0 else [f"rare{i}"]

    tracemalloc.start()
    try:
        found = counting.commonest(texts(), 50)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (found[0], len(found)) == ("late", 50)
    assert peak < 500_000  # exact counts of all 50,000 words take over 5 MB
