import pytest

from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from tests.helpers import ROOM_TOML

DEEP, LONG = "line 2: a dotted key may have at most 8 parts", "line 2: a number or a key may have at most 100"
OVERSIZED = {
    "dotted key": ("a." * 20_000 + "a = 1", DEEP),
    "quoted parts": ("\"a\" . '#'." * 5000 + "a = 1", DEEP),
    "header": ("[" + "a." * 20_000 + "a]", DEEP),
    "inline table": ('x = { y = "\\"#", ' + "a." * 20_000 + "a = 1 }", DEEP),
    "integer": ("x = " + "9" * 5000, LONG),
    "grouped integer": ("x = " + "9_" * 5000 + "9", LONG),
    "hexadecimal": ("x = 0x" + "f" * 5000, LONG),
    "many tables": ("".join(f"k{n}.a.a.a.a.a.a = 1\n" for n in range(20_000)), "at most 100000 tables"),
    "nesting": ("x = " + "[" * 20_000, "not a TOML file"),
    "open strings": ('x = "' + '\\"' * 100_000, "not a TOML file"),
    "quoted key": (f'"{"k" * 100_000}" = 1', "unknown key 'kkk"),
    "file": ("#" * (8 << 20), "at most 8 MB"),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_what_is_too_large_gets_a_short_refusal(tmp_path, case):
    text, cause = OVERSIZED[case]
    (tmp_path / "site.toml").write_text(f"# A title\n{text}{ROOM_TOML}")
    with pytest.raises(InputError, match=cause) as refusal:
        load_site(tmp_path / "site.toml")
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_dots_and_digits_in_comments_and_strings_are_only_text(tmp_path, ending):
    oid = "1.3.6.1.4.1.9.9.42.1.2"
    tags = f'[tags]\n\'{oid}\' = "it\'s \\"{oid}\\""\nb = \'\'\'{oid}\'\'\'\nc = """\n{oid}"""\n'
    (tmp_path / "site.toml").write_text(f"# {oid} {'9' * 200}{ROOM_TOML}{tags}", newline=ending)
    assert load_site(tmp_path / "site.toml").tags == {oid: f'it\'s "{oid}"', "b": oid, "c": oid}
