import pytest

from rulewood._runtime.errors import command_flags, option


@pytest.mark.parametrize(
    ("value", "python", "typed"),
    [
        (..., "some_name", "--some-name"),
        (True, "some_name=True", "--some-name"),
        (False, "some_name=False", "--no-some-name"),
        (";", "some_name=';'", "--some-name ';'"),
        ("\t", r"some_name='\t'", r"--some-name '\t'"),
        ([-1, 2], "some_name=[-1, 2]", "--some-name=-1,2"),
        (["a, b", "c"], "some_name=['a, b', 'c']", """--some-name '"a, b",c'"""),
    ],
)
def test_an_option_is_spelled_as_its_user_would_type_it(value, python, typed):
    assert option("some_name", value) == python
    outside = command_flags.set({"some_name": "--some-name"})
    try:
        assert option("some_name", value) == typed
    finally:
        command_flags.reset(outside)
