"""Changes to the text of a chain file. Each touches only the characters that it must."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import yaml

from pcli.chains.short_forms import long_chain, name_of_file
from pcli.chains.yaml.nodes import LOADER, Mapping, Unreadable, documents, lines_of
from pcli.chains.yaml.rendering import inline, link_as_typed, node_as_typed, render, render_entry
from pcli.core.chain import SUCCESS, Link
from pcli.core.text import lookup, spelling
from pcli.errors import PcError


class TextSpan(NamedTuple):
    shape: Literal["scalar", "alias", "list", "mapping"]
    start: int
    end: int
    column: int
    text: str = ""  # of a scalar
    parts: tuple[TextSpan, ...] = ()  # a list's items, or a mapping's keys and values in turn
    bracketed: bool = False

    @property
    def pairs(self) -> list[tuple[TextSpan, TextSpan]]:
        return list(zip(self.parts[::2], self.parts[1::2], strict=True)) if self.shape == "mapping" else []

    def entry(self, key: str) -> tuple[TextSpan, TextSpan] | None:
        return next((pair for pair in self.pairs if pair[0].text.lower() == key.lower()), None)


class Document(NamedTuple):
    start: int  # of the first line after any `---`
    end: int  # where the next `---` or the end of the text is
    root: TextSpan


def outline(text: str) -> list[Document]:
    """The text must have been read without an error, and end in a line break."""
    offsets = [0, *accumulate(len(line) + 1 for line in lines_of(text))]
    events = yaml.parse(text, LOADER)

    def at(mark: Any) -> int:
        return min(offsets[mark.line] + int(mark.column), len(text))

    def span(event: Any) -> TextSpan:
        start, column = at(event.start_mark), event.start_mark.column
        if isinstance(event, yaml.ScalarEvent):
            return TextSpan("scalar", start, at(event.end_mark), column, event.value)
        if isinstance(event, yaml.AliasEvent):
            return TextSpan("alias", start, at(event.end_mark), column)
        parts = []
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            parts.append(span(inner))
        # The `a: b` in `[a: b]` has the flow style, but no brackets of its own.
        bracketed = (
            bool(event.flow_style) and text[at(event.end_mark) - 1] in "[{" and at(event.end_mark) > start
        )
        end = at(inner.end_mark) if bracketed else parts[-1].end
        shape: Literal["list", "mapping"] = (
            "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"
        )
        return TextSpan(shape, start, end, column, "", tuple(parts), bracketed)

    documents = []
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            root = span(next(events))
            start = min(line_end(text, at(event.end_mark)), root.start) if event.explicit else 0
            documents.append(Document(start, at(next(events).start_mark), root))
    return documents


def _line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    """Where the next line starts. A block scalar's end is there already."""
    return offset if offset == _line_start(text, offset) else text.index("\n", offset) + 1


def _entry_end(text: str, end: int, column: int) -> int:
    """Where the lines of a block entry end. Comments that are indented deeper than its key belong to it."""
    offset = line_end(text, end)
    while (line := text[offset : text.find("\n", offset) + 1]).lstrip().startswith("#"):
        if line.index("#") <= column:
            break
        offset += len(line)
    return offset


def with_step(text: str, chain: str, step: str, keys: dict[str, Any] | str) -> str:
    text = _terminated(text)
    number, document = _document_of(text, chain)
    key, steps = _entry(document.root, "steps")
    models = [body for _, body in steps.pairs[-1:]]
    if steps.bracketed and steps.parts:
        edited = _with_item(text, steps, inline({step: keys})[1:-1])
    elif steps.parts:
        column = steps.parts[0].column
        is_block = models[0].shape == "mapping" and not models[0].bracketed
        width = models[0].parts[0].column - column if is_block else 2
        entry = render_entry(step, keys, column, width, compact=models[0].bracketed)
        spaced = len(steps.parts) > 2 and text[: _line_start(text, steps.parts[-2].start)].endswith("\n\n")
        edited = _inserted(text, _entry_end(text, steps.end, column), "\n" * spaced + entry)
    elif document.root.bracketed:
        edited = _replaced(text, steps, inline({step: keys}))
    else:
        edited = _inserted(text, line_end(text, steps.end), render_entry(step, keys, key.column + 2))
        edited = edited[: steps.start].rstrip(" ") + edited[steps.end :]
    return _verified(text, edited, lambda data: _steps_in(data[number]).pop(step, None))


def with_link(text: str, chain: str, step: str, links: list[Link], link: Link) -> str:
    """`links` are all that the step is to have. A link of its own from the same source that is not among them
    takes the new link's outcome.
    """
    text = _terminated(text)
    number, document = _document_of(text, chain)
    steps = _entry(document.root, "steps")[1]
    key, body = _entry(steps, step)
    own = body.entry("after")
    typed = [link_as_typed(each) for each in links]
    whole = inline(typed[0] if len(typed) == 1 else typed)
    if own is None:
        edited = _with_after(text, steps, key, body, whole)
    elif not own[1].parts:
        edited = _replaced(text, own[1], whole)
    else:
        is_only = sum(each.source == link.source for each in links) == 1
        edited = _with_one_more(text, own[1], link, replacing=is_only)
    return _verified(text, edited, lambda data: _forget_links(data[number], step))


def with_links_written(text: str, chain: str, sources: dict[str, str]) -> str:
    """Each of these steps has no `after`, and gets one that names its source."""
    edited = text = _terminated(text)
    number, document = _document_of(text, chain)
    steps = _entry(document.root, "steps")[1]
    if sources.keys() - {key.text for key, _ in steps.pairs}:
        raise _too_tangled()
    for key, body in reversed(steps.pairs):  # from the end, so that the spans stay right
        if key.text in sources:
            edited = _with_after(edited, steps, key, body, sources[key.text])
    return _verified(text, edited, lambda data: _forget_links(data[number], *sources))


def _with_after(text: str, steps: TextSpan, key: TextSpan, body: TextSpan, links: str) -> str:
    """A step that is only its command gets `run` too."""
    if body.shape == "mapping":
        return _with_entry(text, body, f"after: {links}")
    if steps.bracketed:
        return _replaced(text, body, f"{{run: {text[body.start : body.end]}, after: {links}}}")
    start, end, margin = text.index(":", key.end) + 1, line_end(text, body.end), " " * (key.column + 2)
    command = re.sub(r"\n(?=.)", "\n  ", text[start:end])
    return f"{text[:start]}\n{margin}run:{command}{margin}after: {links}\n{text[end:]}"


def _forget_links(document: dict[str, Any], *names: str) -> None:
    steps = _steps_in(document)
    for name in names:
        keys = steps[name] = steps[name] if isinstance(steps[name], dict) else {"run": steps[name]}
        keys.pop(spelling("after", keys), None)


def _with_one_more(text: str, after: TextSpan, link: Link, replacing: bool) -> str:
    typed = inline(link_as_typed(link))
    for item in after.parts if after.shape == "list" else (after,):
        if replacing and item.text.lower() == link.source.lower():
            return _replaced(text, item, typed)
        if replacing and (entry := item.entry(link.source)):
            return _replaced(text, entry[1], link.on)
    if after.shape == "list" and after.bracketed:
        return _with_item(text, after, typed)
    if after.shape == "list":
        dash = text[_line_start(text, after.parts[0].start) : after.parts[0].start]
        return _inserted(text, line_end(text, after.end), f"{dash}{typed}\n")
    if not after.entry(link.source):
        return _with_entry(text, after, f"{link.source}: {link.on}")
    items = [inline({key.text: value.text}) for key, value in after.pairs]
    return _replaced(text, after, f"[{', '.join([*items, typed])}]")


def without_step(text: str, chain: str, step: str) -> str:
    """The comments among the step's own lines go with it. Those above it stay."""
    text = _terminated(text)
    number, document = _document_of(text, chain)
    steps_key, steps = _entry(document.root, "steps")
    key, body = _entry(steps, step)
    if steps.bracketed:
        edited = _without_item(text, key.start, body.end)
    else:
        start, end = _line_start(text, key.start), _entry_end(text, body.end, key.column)
        end += text[:start].endswith("\n\n") and text[end:].startswith("\n")
        edited = text[:start] + text[end:]
        if len(steps.pairs) == 1:
            edited = _inserted(edited, text.index(":", steps_key.end) + 1, " {}")
    return _verified(text, edited, lambda data: _steps_in(data[number]).pop(key.text, None))


def with_links_exchanged(text: str, chain: str, step: str, old: list[Link], new: list[Link]) -> str:
    """The step has the `old` links, and is to have the `new` ones.

    With none left it keeps an empty `after`, or it might follow the step above.
    """
    text = _terminated(text)
    number, body, key, after = _after_of(text, chain, step)
    is_on_one_line = "\n" not in text[key.start : after.end]
    if not (new or is_on_one_line):
        edited = _without_part(_with_entry(text, body, "after: []"), body, key.start, after.end)
    elif is_on_one_line:
        typed = [link_as_typed(each) for each in new]
        edited = _replaced(text, after, inline(typed[0] if len(typed) == 1 else typed))
    else:
        edited, present = text, list(old)
        for link in (each for each in new if each not in old):
            present.append(link)
            edited = with_link(edited, chain, step, present, link)
        for link in (each for each in old if each not in new):
            edited = _without_link(edited, _after_of(edited, chain, step)[3], link)
    return _verified(text, edited, lambda data: _forget_links(data[number], step))


def _after_of(text: str, chain: str, step: str) -> tuple[int, TextSpan, TextSpan, TextSpan]:
    """The document's number, the step's keys, and the key and value of its `after`."""
    number, document = _document_of(text, chain)
    body = _entry(_entry(document.root, "steps")[1], step)[1]
    return number, body, *_entry(body, "after")


def _without_link(text: str, after: TextSpan, link: Link) -> str:
    wanted = link.source.lower(), link.on.lower()
    for item in after.parts if after.shape == "list" else (after,):
        if (item.text.lower(), SUCCESS) == wanted:
            return _without_part(text, after, item.start, item.end)
        for key, value in item.pairs:
            if (key.text.lower(), value.text.lower()) == wanted:
                is_whole_item = item is not after and len(item.pairs) == 1
                if is_whole_item:
                    return _without_part(text, after, item.start, item.end)
                return _without_part(text, item, key.start, value.end)
    raise _too_tangled()


def _without_part(text: str, whole: TextSpan, start: int, end: int) -> str:
    """Takes an item or an entry out of a list or mapping. Its comments stay, on lines of their own."""
    if whole.bracketed:
        return _without_item(text, start, end)
    start, end = _line_start(text, start), line_end(text, end)
    indent = re.split(r"\S", text[start:end])[0]
    comments = re.findall(r"(?:^|[ \t])(#.*)", text[start:end], re.MULTILINE)
    return text[:start] + "".join(f"{indent}{comment}\n" for comment in comments) + text[end:]


def _without_item(text: str, start: int, end: int) -> str:
    """Of a list or mapping in brackets, with one of its commas."""
    if comma := re.match(r"\s*,[ \t]*", text[end:]):
        return text[:start] + text[end + comma.end() :]
    return re.sub(r",[ \t]*\Z", "", text[:start]) + text[end:]


def chain_text(text: str, chain: str, new_name: str | None = None) -> str:
    """A chain's document as typed, without the variants that it defines. `new_name` replaces its `chain`."""
    text = _terminated(text)
    number, document = _document_of(text, chain)
    meant = _data(text)[number]
    meant.pop(spelling("variants", meant), None)
    if new_name and (key := spelling("chain", meant)):
        meant[key] = new_name
        text = _replaced(text, _entry(document.root, "chain")[1], new_name)
        document = outline(text)[number]
    start, end = _lines_of_entry(text, document.root, "variants") or (document.end, document.end)
    return _standalone(text[document.start : start] + text[end : document.end], meant)


def fit_for_file(document: str, chain: str, file: str) -> str:
    """A chain's document, with a `chain` key if the file would give it another name."""
    (data,) = _data(document)
    if spelling("chain", data) or name_of_file(file) == chain:
        return document
    root = outline(document)[0].root
    named = _inserted(document, root.start, f"chain: {chain}\n{' ' * root.column}")
    return _standalone(named, {"chain": chain} | data)


def variant_text(text: str, variant: str) -> str:
    """A variant's entry as typed, with the comment above it, and not indented."""
    text = _terminated(text)
    for document, data in zip(outline(text), _data(text), strict=True):
        variants = lookup(data or {}, "variants") or {}
        if name := spelling(variant, variants):
            section = document.root.entry("variants")
            start, end = (section and _lines_of_entry(text, section[1], name)) or (0, 0)
            return _standalone(textwrap.dedent(text[start:end]), {name: variants[name]})
    raise _too_tangled()


def with_chain(text: str, chain: str, replacement: str) -> str:
    """The chain's document is replaced. Variants that it defines move to a document of their own."""
    text = _terminated(text)
    number, document = _document_of(text, chain)
    old = _data(text)[number]
    if key := spelling("variants", old):
        start, end = _lines_of_entry(text, document.root, key) or (0, 0)
        replacement = with_document(replacement, _standalone(text[start:end], {key: old[key]}))
    gap = "" if document.start == _line_start(text, document.start) else "\n"
    return text[: document.start] + gap + replacement + text[document.end :]


def with_variant(text: str, variant: str, replacement: str) -> str:
    text = _terminated(text)
    for number, document in enumerate(outline(text)):
        section = document.root.entry("variants")
        if not section or not (entry := section[1].entry(variant)):
            continue
        key, body = entry
        if lines := _lines_of_entry(text, section[1], variant):
            edited = text[: lines[0]] + textwrap.indent(replacement, " " * key.column) + text[lines[1] :]
        else:
            edited = _replaced(text, body, inline(lookup(_data(replacement)[0], variant)))

        def forget_variant(data: list[Any], number: int = number) -> None:
            variants = lookup(data[number], "variants") or {}
            del variants[spelling(variant, variants)]

        return _verified(text, edited, forget_variant)
    raise _too_tangled()


def with_document(text: str, document: str) -> str:
    return f"{_terminated(text)}---\n{document}" if text.strip() else document


def meaning(text: str, chain_file: str | None = None) -> str:
    """Equal for two texts that differ only in comments, layout, anchors and, for a chain, short forms."""
    node = next(documents(text))
    if chain_file and isinstance(node, Mapping):
        node = long_chain(node, chain_file)
    return render(node_as_typed(node))


def _terminated(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"


def _data(text: str) -> list[Any]:
    return [node_as_typed(node) for node in documents(text)]


def _steps_in(document: dict[str, Any]) -> Any:
    key = spelling("steps", document) or "steps"
    document[key] = document[key] or {}
    return document[key]


def _document_of(text: str, chain: str) -> tuple[int, Document]:
    """The chain is known to be in the text. So if no document names it, it has its file's name."""
    found = list(enumerate(outline(text)))
    for number, document in found:
        if (entry := document.root.entry("chain")) and entry[1].text.strip().lower() == chain.lower():
            return number, document
    nameless = [each for each in found if each[1].root.entry("steps") and not each[1].root.entry("chain")]
    if len(nameless) != 1:
        raise _too_tangled()
    return nameless[0]


def _entry(mapping: TextSpan, key: str) -> tuple[TextSpan, TextSpan]:
    if (entry := mapping.entry(key)) is None:
        raise _too_tangled()
    return entry


def _lines_of_entry(text: str, mapping: TextSpan, key: str) -> tuple[int, int] | None:
    """With the comment right above it. None if there is no such entry, or if it has no lines of its own."""
    if mapping.bracketed or (entry := mapping.entry(key)) is None:
        return None
    start, column = _line_start(text, entry[0].start), entry[0].column
    while start and re.match(rf" {{{column}}}#", text[(above := _line_start(text, start - 1)) : start]):
        start = above
    return start, _entry_end(text, entry[1].end, column)


def _inserted(text: str, offset: int, addition: str) -> str:
    return text[:offset] + addition + text[offset:]


def _replaced(text: str, span: TextSpan, replacement: str) -> str:
    gap = " " if text[span.start - 1] == ":" else ""
    return text[: span.start] + gap + replacement + text[span.end :]


def _with_item(text: str, bracketed: TextSpan, item: str) -> str:
    if not bracketed.parts:
        return _inserted(text, bracketed.end - 1, item)
    return _inserted(text, bracketed.parts[-1].end, f", {item}")


def _with_entry(text: str, mapping: TextSpan, entry: str) -> str:
    if mapping.shape != "mapping":
        raise _too_tangled()
    if mapping.bracketed:
        return _with_item(text, mapping, entry)
    return _inserted(text, line_end(text, mapping.end), f"{' ' * mapping.parts[0].column}{entry}\n")


def _standalone(fragment: str, meant: dict[str, Any]) -> str:
    """The fragment as typed if it means the same on its own; else, as with outside anchors, written anew."""
    try:
        has_plain_lines = not re.search("[\x85\u2028\u2029]", fragment)  # these breaks cannot be indented
        if has_plain_lines and [inline(each) for each in _data(fragment)] == [inline(meant)]:
            return fragment.lstrip("\n")
    except Unreadable:
        pass
    return render(meant)


def _verified(before: str, after: str, forget_change: Callable[[list[Any]], object]) -> str:
    try:
        old, new = _data(before), _data(after)
    except Unreadable:
        raise _too_tangled() from None
    forget_change(old)
    forget_change(new)
    if inline(old) != inline(new):
        raise _too_tangled()
    return after


def _too_tangled() -> PcError:
    return PcError(
        "this place cannot be changed by itself: an anchor or a merge key ties it to another.",
        hint="Nothing was written. Make the change in an editor.",
    )
