"""INI, YAML and oar.conf as trees of entries. Values stay text: the key decides what type each has."""

import configparser
import re
from collections.abc import Iterator
from itertools import count

import yaml

from nodeops.drafts.old.entries import SECRET_NAME, BadFile, Entry
from nodeops.schedulers.oar.conf import parse_line

# An indented line that is a key or a section, and not the rest of a long value.
_INDENTED = re.compile(r"\s+(?:[\w.-]+(?:\s+=|[=:]\s*[^=\s])|\[[\w .-]+\]\s*(?:[#;]|$))")
_QUOTED = re.compile(r"""(["'])(.*?)\1\s*(?:[#;].*)?""")
_COMMENT = re.compile(r"(?:^|[ \t])[#;].*", re.MULTILINE)
_MERGE, _NULL = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:null"
_MOST_ENTRIES = 200_000
_DEEPEST = 50
_TOO_DEEP = "an alias holds itself, or the YAML is nested too deeply"


def read_ini(text: str) -> Entry:
    """Sections, then keys. What [DEFAULT] holds is in every section that lacks it."""
    parser = configparser.RawConfigParser(strict=False, default_section="\n")
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for line in text.split("\n"):
            number += 1
            yield line.lstrip() if _INDENTED.match(line) else line

    # With its line in its name, a key keeps its place and a repeated one is not lost.
    parser.optionxform = lambda optionstr: f"{number} {optionstr}"  # type: ignore[method-assign]
    try:
        parser.read_file(lines())
    except configparser.MissingSectionHeaderError as error:
        raise BadFile(f"line {error.lineno}: comes before any [Section]") from None
    except configparser.ParsingError as error:
        raise BadFile(f"line {error.errors[0][0]}: is not `key = value`, a [Section] or a comment") from None
    sections: dict[str, Entry] = {}
    for header in parser.sections():
        name = " ".join(header.partition("]")[0].split())
        section = sections.setdefault(name.lower(), Entry(name, f"[{name}]"))
        for numbered, value in parser.items(header):
            line, _, key = numbered.partition(" ")
            quoted = _QUOTED.fullmatch(value)
            value = quoted[2] if quoted else _COMMENT.sub("", value).strip()
            section.children.append(Entry(key, f"{section.place} {key}", int(line), value))
    _expand(list(sections.values()), sections.get("default", Entry()))
    return Entry(children=list(sections.values()))


def _expand(sections: list[Entry], defaults: Entry) -> None:
    for section in sections:
        section.children.sort(key=lambda each: each.line)
        for each in section.children:
            each.text = _interpolated(each.text, section, defaults)
    for section in sections:
        own = {each.key.lower() for each in section.children}
        section.inherited = [each for each in defaults.members() if each.key.lower() not in own]


def _interpolated(text: str, section: Entry, defaults: Entry) -> str:
    """`%%` and `%(key)s`. Any other `%` is only text."""

    def meaning(found: re.Match[str]) -> str:
        if not found[1]:
            return "%"
        return (
            found[0]
            if SECRET_NAME.search(found[1])
            else (section[found[1]] or defaults[found[1]]).text or found[0]
        )

    return re.sub(r"%%|%\((\w+)\)s", meaning, text)


def read_oar_conf(text: str) -> Entry:
    root = Entry()
    for number, line in enumerate(text.split("\n"), 1):
        if setting := parse_line(line):
            root.children.append(Entry(setting[0], setting[0], number, setting[1]))
        elif line.strip() and not line.lstrip().startswith("#"):
            place = f"line {number}"
            root.children.append(
                Entry(place, place, number, reason="is not KEY=value, so OAR ignores it too")
            )
    return root


def read_yaml(text: str) -> Entry:
    text = text.replace(":\N{NO-BREAK SPACE}", ": ")  # as pasted from a web page
    try:
        try:
            documents = list(yaml.compose_all(text, yaml.SafeLoader))
        except yaml.scanner.ScannerError:
            documents = list(yaml.compose_all(_without_tabs(text), yaml.SafeLoader))
        documents = [each for each in documents if each.tag != _NULL]
        if len(documents) > 1:
            raise BadFile(f"line {documents[1].start_mark.line + 1}: begins a second YAML document")
        if not documents or not isinstance(documents[0], yaml.MappingNode):
            raise BadFile("line 1: must begin a YAML mapping, of `key: value` lines")
        return _grow(Entry(), documents[0], count())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        # A password that begins with * or ! would be quoted as an alias or a tag.
        cause = re.sub(r" '[^']{4,}'", "", error.problem or "").replace(r"character '\t'", "a tab")
        begun = f", in what begins on line {error.context_mark.line + 1}" if error.context_mark else ""
        raise BadFile(f"{where}is not valid YAML: {cause}{begun}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadFile(f"line {line}: holds a control character") from None
    except RecursionError:
        raise BadFile(_TOO_DEEP) from None


def _without_tabs(text: str) -> str:
    """Where some lines are indented with spaces and others with tabs, nobody can tell the depth."""
    text = re.sub(r"(?<=\S) *\t[ \t]*|^[ \t]+(?=#|$)", " ", text, flags=re.MULTILINE)
    return text if re.search(r"^ +[^\s#]", text, re.MULTILINE) else text.replace("\t", "  ")


def _grow(entry: Entry, node: yaml.Node, made: Iterator[int], depth: int = 0) -> Entry:
    if depth > _DEEPEST:
        raise BadFile(_TOO_DEEP)
    if next(made) > _MOST_ENTRIES:
        raise BadFile(f"line {entry.line}: the file and its aliases make over {_MOST_ENTRIES:,} keys")
    if isinstance(node, yaml.MappingNode):
        for key, value in _pairs(node):
            place = f"{entry.place}.{key.value}" if entry.place else key.value
            child = Entry(key.value, place, key.start_mark.line + 1, origin=key)
            entry.children.append(_grow(child, value, made, depth + 1))
    elif isinstance(node, yaml.SequenceNode):
        entry.is_list = True
        for index, value in enumerate(node.value):
            child = Entry(str(index), f"{entry.place}[{index}]", value.start_mark.line + 1)
            entry.children.append(_grow(child, value, made, depth + 1))
    elif node.tag != _NULL:
        entry.text = node.value.strip()
    return entry


def _pairs(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    """With those that `<<` brings in. PyYAML's own merge would make an override look like a repeated key."""
    if not isinstance(node, yaml.MappingNode) or not all(
        isinstance(k, yaml.ScalarNode) for k, _ in node.value
    ):
        raise BadFile(
            f"line {node.start_mark.line + 1}: must be a mapping with plain keys; is it a template?"
        )
    pairs = [(key, value) for key, value in node.value if key.tag != _MERGE]
    for key, value in node.value:
        if key.tag == _MERGE:
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                given = {name.value.lower() for name, _ in pairs}
                pairs += [pair for pair in _pairs(source) if pair[0].value.lower() not in given]
    return pairs
