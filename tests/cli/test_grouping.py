import pytest

import rulewood as rw
from rulewood._cli import main

LOG = 'order,item,"store, region",week\n1,a,N,1\n1,b,N,1\n2,a,S,1\n'


@pytest.mark.parametrize(
    ("typed", "ending"), [('"store, region"', 'n,"store, region"'), ('"store, region",week', 'region",week')]
)
def test_a_comma_parts_columns_unless_it_is_quoted(tmp_path, capfd, typed, ending):
    (tmp_path / "log.csv").write_text(LOG)
    shape = ["--transaction", "order", "--item", "item", "--group-by", typed]
    assert main(["assess", str(tmp_path / "log.csv"), "a => b", *shape]) == 0
    assert capfd.readouterr().out.splitlines()[0].endswith(ending)


def test_grouped_rows_that_are_counted_anew_get_a_word(tmp_path, capfd):
    db = rw.from_baskets([["a", "b"], ["a"]]).with_columns(store=["N", "S"])
    db.save(tmp_path / "db.rwi")
    rw.assess(db, ["a => b"], group_by="store").write(tmp_path / "rules.json")
    assert main(["assess", str(tmp_path / "db.rwi"), str(tmp_path / "rules.json"), "--significance"]) == 0
    assert "a row for each store" in capfd.readouterr().err
