import pytest

import rulewood as rw
from tests.fuzz.mutations import mutated, run_cases

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")

WORDS = ["a", "b", "7", "thé", "牛乳", "\U0001f95b"]
MARKS = [*"{}[]()\"',; \t\n\r\\!¬=>-⇒→\0", "=>", "->", '""', ", ", "frozenset(", "\\u", "\\x4", "\ufeff"]
DB = rw.from_baskets([["a", "b"], ["a", "nuts, salted"], ["thé"]])


def soup(rng, most):
    return "".join(rng.choice(rng.choice([WORDS, MARKS])) for _ in range(rng.randint(0, most)))


def spelled(items):
    return "{" + ", ".join('"' + item.replace('"', '""') + '"' for item in items) + "}"


def sides(rules):
    return list(zip(rules["antecedent"].tolist(), rules["consequent"].tolist(), strict=True))


def test_any_text_is_refused_or_reads_the_same_once_quoted():
    def check(rng):
        form = rng.choice(["{}", "{} => {}", "{{{}}} => {{{}}}", "{{a, {}}} => b{}", "['{}'] -> ('{}',)"])
        try:
            found = sides(rw.assess(DB, [form.format(soup(rng, 5), soup(rng, 3))]))
        except rw.InputError:
            return "refused"
        assert (
            sides(rw.assess(DB, [f"{spelled(left)} => {spelled(right)}" for left, right in found])) == found
        )
        return "read"

    assert run_cases(check, 500) == {"refused", "read"}


def test_any_quoted_item_is_read_as_it_is():
    def check(rng):
        items = sorted({f"x{soup(rng, 6)}x" for _ in range(3)})
        assert rw.assess_itemsets(DB, [spelled(items)])["items"].tolist() == [items]

    run_cases(check, 100)


@pytest.mark.parametrize("suffix", ["txt", "csv", "json"])
def test_a_damaged_file_of_rules_is_refused_or_read(suffix, tmp_path):
    path, lines = tmp_path / f"rules.{suffix}", ['{a, "nuts, salted"} => {b}', "{} => {thé}", "b -> a"]
    if suffix == "txt":
        path.write_text("\n".join(lines), "utf-8")
    else:
        rw.assess(DB, lines).write(path)
    original = path.read_bytes()

    def check(rng):
        path.write_bytes(mutated(original, rng))
        try:
            rules = rw.assess(DB, path) if suffix == "txt" or rng.random() < 0.5 else rw.read_rules(path)
        except rw.InputError:
            return "refused"
        assert (rules.contingency() >= 0).all()
        return "read"

    assert run_cases(check, 150) == {"refused", "read"}
