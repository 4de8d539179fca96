"""YAML in, with places and limits; YAML out."""

import contextlib
import itertools
import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from clusterctl.documents.text import as_bytes, decode_text, read_bytes, refuse_pasted_space, require_decoded
from clusterctl.documents.values import Items, Table, Text
from clusterctl.documents.vault import NO_PASSWORDS, Sealed, Vault, is_encrypted
from clusterctl.errors import BadInput, Place

# Counted with aliases expanded, so that a small file cannot unfold into a huge value.
MAX_VALUES = 500_000
MAX_CHARACTERS = 64 * 1024 * 1024
MAX_DEPTH = 100

_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {_TAG + name for name in ("bool", "int", "float", "null")}
# YAML takes it for a tag or an alias, and the error would quote it.
_BARE_PASSWORD = re.compile(r"pass(word)?:\s+(?!!vault|!unsafe)[!*]")
# Left where files were joined. Only one of the two parsers would skip it.
_BYTE_ORDER_MARK = re.compile(r"(?<![^\r\n])\ufeff+")
_PASTED_SPACE = re.compile(r"(?m)(^ *|[:-])[\u00a0\u2000-\u200b\u202f\u3000]")


class YamlWarning(UserWarning):
    pass


def read_yaml(path: Path, vault: Vault | None = None, *, as_written: bool = False) -> Any:
    """With a vault, the file is read as Ansible reads it: see `parse_yaml`."""
    data, place = read_bytes(path), Place(str(path))
    if not is_encrypted(data):
        return parse_yaml(decode_text(data, place), place.file, as_written=as_written, as_ansible=vault is not None)
    source = decode_text((vault or NO_PASSWORDS).decrypt(data, place), place)
    try:
        return _parse(source, _Builder(place.file, as_written, as_ansible=True, secret=True))
    except BadInput as error:
        fix = "The reason is not shown, as it might quote a secret. Look at the line with 'ansible-vault view'."
        raise BadInput("is not valid YAML once decrypted", fix, error.place) from None


def parse_yaml(source: str, file: str, *, as_written: bool = False, as_ansible: bool = False) -> Any:
    """With `as_written`, every scalar stays text, so that `12.10` does not turn into 12.1.

    `as_ansible` allows `!vault` and `!unsafe`, and lets the last of two equal keys win.
    """
    try:
        return _parse(source, _Builder(file, as_written, as_ansible))
    except BadInput as error:
        line = error.place.line if isinstance(error.place, Place) else None
        if line and _BARE_PASSWORD.search("".join(source.split("\n")[line - 1 : line])):
            raise BadInput("is not valid YAML", "Put quotes around the password.", error.place) from None
        raise


def _parse(source: str, builder: "_Builder") -> Any:
    file, source = builder.file, _BYTE_ORDER_MARK.sub("", source)
    try:
        if len(source) > MAX_VALUES:
            _count_values(source, file)
        root = _compose(source)
        if root is not None and ("*" in source or len(source) > MAX_VALUES // 2):
            _unfolded_size(root, 0, {}, file)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, source, file) from None
    except yaml.reader.ReaderError as error:
        place = Place(file, source.count("\n", 0, error.position) + 1)
        raise BadInput("has a control character", "Remove it.", place) from None
    except RecursionError:
        raise BadInput(f"is nested more than {MAX_DEPTH} deep", "Flatten it.", Place(file)) from None
    builder.is_json = isinstance(root, yaml.CollectionNode) and bool(root.flow_style) and _is_json(source)
    return None if root is None else builder.build(root, depth=0)


def _past_the_limits(file: str, line: int) -> BadInput:
    limits = f"{MAX_VALUES:,} values, {MAX_CHARACTERS >> 20} MiB of text or {MAX_DEPTH} levels"
    return BadInput(f"unfolds to more than {limits}", "Split it, or check its aliases.", Place(file, line + 1))


def _count_values(source: str, file: str) -> None:
    """Counting is several times as fast as reading. What is wrong with the syntax is left for the reading to say."""
    values = depth = 0
    with contextlib.suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            values += isinstance(event, yaml.NodeEvent)
            if type(event) is not yaml.ScalarEvent:
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if values > MAX_VALUES or depth > MAX_DEPTH + 1:
                raise _past_the_limits(file, event.start_mark.line if event.start_mark else 0)


def _unfolded_size(node: yaml.Node, depth: int, known: dict[yaml.Node, tuple[int, int]], file: str) -> tuple[int, int]:
    """Its values and characters with every alias expanded, in a time that depends only on the file's own size."""
    if isinstance(node, yaml.ScalarNode):
        return 1, len(node.value)
    if node not in known:
        values, characters = 1, 0
        for part in itertools.chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value:
            if depth < MAX_DEPTH:
                more_values, more_characters = _unfolded_size(part, depth + 1, known, file)
                values, characters = values + more_values, characters + more_characters
            if depth >= MAX_DEPTH or values > MAX_VALUES or characters > MAX_CHARACTERS:
                raise _past_the_limits(file, node.start_mark.line)
        known[node] = values, characters
    return known[node]


def _is_json(source: str) -> bool:
    try:
        json.loads(source)
    except ValueError:
        return False
    return True


def _compose(source: str) -> yaml.Node | None:
    if yaml.__with_libyaml__:
        # It is ten times as fast. What it refuses goes to the other, which accepts more and says better what is wrong.
        with contextlib.suppress(yaml.YAMLError, UnicodeError):
            return _QuickComposer(source).get_single_node()
    loader = _Loader(source)
    try:
        return loader.get_single_node()
    except (ValueError, OverflowError):
        raise yaml.MarkedYAMLError(problem="a \\U escape names no character", problem_mark=loader.get_mark()) from None
    finally:
        loader.dispose()


class _QuickComposer(yaml.composer.Composer, yaml.resolver.Resolver):
    """Only the parser is libyaml's. Its composer recurses in C, where deep nesting would crash the process."""

    def __init__(self, source: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        parser = yaml.CBaseLoader(source)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event


class _Loader(yaml.SafeLoader):
    """PyYAML refuses a tab after a key or a value, although YAML allows it and editors leave them."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.peek() == "\t" and not self._at_indentation():
            self.forward()
            super().scan_to_next_token()

    def _at_indentation(self) -> bool:
        before = self.buffer[self.pointer - self.column : self.pointer]
        ahead = re.compile(r"[ \t]*[^ \t\n#\0]").match(self.buffer, self.pointer)
        return not self.flow_level and not before.strip() and ahead is not None


def _syntax_error(error: yaml.MarkedYAMLError, source: str, file: str) -> BadInput:
    mark = error.problem_mark
    # An unclosed quote or bracket is noticed far below the line that needs mending.
    if error.context_mark and re.search("flow|quoted|simple key", error.context or ""):
        mark = error.context_mark
    number = mark.line if mark else 0
    line = [*source.split("\n"), ""][number]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        fix = "Indent with spaces: YAML does not allow tabs there."
    elif pasted := _PASTED_SPACE.search(source):
        pasted_on = source.count("\n", 0, pasted.start()) + 1
        fix = f"Line {pasted_on} has a non-breaking or wide space, as pasted from a page. Type a plain one."
    elif line.startswith("```"):
        fix = "Remove the ``` lines, which came along from a Markdown page."
    elif "{{" in line:
        fix = 'Put quotes around a value that has {{ }}: "{{ name }}".'
    elif re.search(r"\[.*\[", line):
        fix = 'Inside a [list], put quotes around a range: ["gpu[1-4]"].'
    else:
        fix = "Check the indentation, brackets and quotes on this line and the one before."
    return BadInput(f"is not valid YAML: {error.problem}", fix, Place(file, number + 1))


@dataclass
class _Builder:
    file: str
    as_written: bool
    as_ansible: bool
    secret: bool = False
    is_json: bool = False

    def build(self, node: yaml.Node, depth: int) -> Any:
        place = Place(self.file, node.start_mark.line + 1)
        if depth > MAX_DEPTH:
            raise _past_the_limits(self.file, node.start_mark.line)
        if self.as_ansible and node.tag == "!vault" and isinstance(node, yaml.ScalarNode):
            return Sealed(as_bytes(node.value), place)
        if self.as_ansible and node.tag == "!unsafe":
            if isinstance(node, yaml.ScalarNode) and not node.style:
                implied_tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, node.value, (True, False))
                node = yaml.ScalarNode(implied_tag, node.value)
            return _as_data(self._value(node, place, depth))
        if not node.tag.startswith(_TAG) or node.tag.startswith(_TAG + "python"):
            fix = "If it is meant as text, put quotes around the value."
            raise BadInput(f"the YAML tag {node.tag} is not supported", fix, place)
        return self._value(node, place, depth)

    def _value(self, node: yaml.Node, place: Place, depth: int) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self._table(node, place, depth)
        if isinstance(node, yaml.SequenceNode):
            return Items(place, (self.build(item, depth + 1) for item in node.value))
        assert isinstance(node, yaml.ScalarNode)
        require_decoded(node.value, place)
        if self.is_json and not self.as_written and not node.style:
            return json.loads(node.value)  # To YAML, 1e-4 is text.
        if self.as_written or node.tag not in _TYPED_TAGS:
            return Text(_with_joined_surrogates(node.value, place), place, quoted=bool(node.style))
        try:
            return yaml.constructor.SafeConstructor().construct_object(node)
        except (ValueError, LookupError, yaml.YAMLError):
            raise BadInput(f"'{node.value[:60]}' is not a valid value", "Put quotes around it.", place) from None

    def _table(self, node: yaml.MappingNode, place: Place, depth: int) -> Table:
        table = Table(place)
        merged: list[Any] = []
        for key_node, value_node in node.value:
            key_place = Place(self.file, key_node.start_mark.line + 1)
            if not isinstance(key_node, yaml.ScalarNode):
                fix = 'Put quotes around a value that starts with a brace: "{{ name }}".'
                raise BadInput("a key is itself a mapping or a list", fix, key_place)
            if not key_node.style:
                refuse_pasted_space(key_node.value[:1], key_place)
            value = self.build(value_node, depth + 1)
            if key_node.tag == _TAG + "merge":
                merged += value if isinstance(value, list) else [value]
                continue
            key = self.build(key_node, depth + 1)
            if key in table:
                self._note_repeat(key, table.place_of(key), key_place)
            table[key] = value
            table.key_places[key] = key_place
        for source in merged:
            if not isinstance(source, Table):
                raise BadInput("'<<' merges something that is not a mapping", "Check the alias.", place)
            for key in (key for key in source if key not in table):
                table[key] = source[key]
                table.key_places[key] = source.place_of(key)
        return table

    def _note_repeat(self, key: Any, first: Place, again: Place) -> None:
        problem = f"{'a key' if self.secret else repr(str(key))} is given twice, first on line {first.line}"
        if not self.as_ansible:
            raise BadInput(problem, "Keep one.", again)
        warnings.warn(f"{again}: {problem}; the last one counts", YamlWarning, stacklevel=1)


def _as_data(value: Any) -> Any:
    """With no `Text` left, and so no template."""
    if isinstance(value, Table):
        entries = {_as_data(key): _as_data(item) for key, item in value.items()}
        value.clear()
        value.update(entries)
    elif isinstance(value, Items):
        value[:] = map(_as_data, value)
    return str(value) if isinstance(value, Text) else value


def _with_joined_surrogates(text: str, place: Place) -> str:
    """JSON, which is also YAML, spells a rare character as two escapes."""
    try:
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise BadInput("a \\u escape is not valid: it is half of a pair", "Type the character itself.", place) from None


def dump_yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000)
