import pytest

import rulewood as rw
from rulewood._cli import main

LOG = 'order,item,"store, region",week\n1,a,N,1\n1,b,N,1\n2,a,S,1\n'


@pytest.mark.parametrize(
    ("typed", "ending"), [("store, region", 'n,"store, region"'), ('"store, region",week', 'region",week')]
)
def test_a_comma_parts_columns_unless_it_is_in_a_name(tmp_path, capfd, typed, ending):
    (tmp_path / "log.csv").write_text(LOG)
    shape = ["--transaction", "order", "--item", "item", "--group-by", typed]
    assert main(["assess", str(tmp_path / "log.csv"), "a => b", *shape]) == 0
    assert capfd.readouterr().out.splitlines()[0].endswith(ending)


def test_grouped_rows_that_are_counted_anew_get_a_word():
    db = rw.from_baskets([["a", "b"], ["a"]]).with_columns(store=["N", "S"])
    with pytest.warns(rw.RulewoodWarning, match="a row for each store"):
        rw.assess(db, rw.assess(db, ["a => b"], group_by="store"))
