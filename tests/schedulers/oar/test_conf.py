import pytest

from nodeops.errors import SchedulerError
from nodeops.schedulers.oar.conf import read_conf
from nodeops.schedulers.oar.keep_alive import parse_rules

SAMPLE = """A="one"
# B="off"
  C = 'two words'  # note
D=3# note
export E="type='default':2"
F="pass#word" # "quoted" note
G=""
H=old
H=new
no setting here
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_settings_are_read_as_people_write_them(tmp_path, monkeypatch, encoding, newline):
    (tmp_path / "oar.conf").write_text(SAMPLE, encoding, newline=newline)
    monkeypatch.setenv("OARCONFFILE", str(tmp_path / "oar.conf"))
    expected = {"A": "one", "C": "two words", "D": "3", "E": "type='default':2", "F": "pass#word"}
    assert read_conf(None) == expected | {"G": "", "H": "new"}


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(SchedulerError, match=r"oar\.conf: No such file"):
        read_conf(tmp_path / "oar.conf")
    (tmp_path / "oar.conf").write_text(SAMPLE, "utf-16")
    with pytest.raises(SchedulerError, match="not UTF-8"):
        read_conf(tmp_path / "oar.conf")


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("", []),
        ("cluster='a':4 & besteffort='YES':2", [("cluster='a'", 4), ("besteffort='YES'", 2)]),
        ("cluster='a':4,besteffort='YES':2,", [("cluster='a'", 4), ("besteffort='YES'", 2)]),
        ("cluster IN ('a','b') : 1", [("cluster IN ('a','b')", 1)]),
        ("room='R&D, 2:3; it''s':0", [("room='R&D, 2:3; it''s'", 0)]),
        ("mem::int > 4:2", [("mem::int > 4", 2)]),
    ],
)
def test_keep_alive_rules_are_read_in_both_syntaxes(text, rules):
    assert parse_rules(text) == rules


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bad", "'bad' must be"),
        ("type='default':3, bad:bad", "'bad:bad' must be"),
        ("a=1:-1", "whole number"),
        (":1", "must be a condition"),
        ("a='b:1", "unclosed quote"),
        ("a=1) OR (true:1", "unbalanced"),
        ("true; SELECT 1:1", "one SQL condition"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_rules(text)
