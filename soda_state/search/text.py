"""Text on its way into FTS5 and out again: documents, queries and excerpts."""

import re
import unicodedata
from collections.abc import Iterator

# Marks (M*) count as letters, or words in Indic scripts would fall apart at every vowel.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
EXCERPT_CHARACTERS = 200
OPEN, CLOSE = "\x01", "\x02"  # Put around each match by `highlight`.
_BREAK = "\x03"  # Ends a word for FTS5, and is taken out of excerpts.

_RESERVED = re.compile("[\x00-\x03]")
# Where spaces do not end words, each character is indexed as one, and a word is found as a phrase.
_UNSPACED = re.compile(
    "["
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u3005-\u3007\u3040-\u30ff\uff66-\uff9f\uac00-\ud7a3"  # Kana, Hangul
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\ufe00-\ufe0f\U0001f000-\U0001faff"  # Emoji, the newer of which SQLite takes for letters
    "]+"
)
_TERM = re.compile(r'"[^"]*"|[^\s"]+')
_MATCH = re.compile(f"{OPEN}([^{CLOSE}]*)")
_STARTS_A_BLOCK = re.compile(r"\s*([-*+]|\d+[.)]|#+)\s")
_WRAPPED_AT_LEAST = 60
_MOST_MATCHED = 20


def indexable(text: str) -> str:
    text = _RESERVED.sub(" ", text)
    if text.isascii():
        return text
    composed = unicodedata.normalize("NFC", text)
    return _UNSPACED.sub(lambda run: _BREAK.join(("", *run[0], "")), composed)


def phrases(query: str) -> list[str]:
    """The query's words and quotations, each quoted so that FTS5 sees no operator in it."""
    terms = dict.fromkeys(term for term in _TERM.findall(query) if any(map(str.isalnum, term)))
    return [_phrase(term) for term in terms]


def highlight(text: str, wanted: list[str]) -> str:
    """Mark exact occurrences of the phrases. Cruder than FTS5, but takes linear time."""
    literals = filter(None, (phrase.strip('"*') for phrase in wanted))
    return re.sub("|".join(map(re.escape, literals)), rf"{OPEN}\g<0>{CLOSE}", text, flags=re.I)


def excerpt(highlighted: str) -> str:
    """The text around the line that has the most different matches, on one line."""
    lines = dict.fromkeys(line for line in highlighted.split("\n") if OPEN in line)
    best = max(lines, key=lambda line: len(set(_MATCH.findall(line.lower()))), default="")
    line_at = highlighted.find(best)
    match_at = line_at + max(best.find(OPEN), 0)
    start = max(line_at, match_at - EXCERPT_CHARACTERS // 3)
    end = start + 4 * EXCERPT_CHARACTERS  # With room for what is taken out next.
    words = " ".join(_RESERVED.sub("", highlighted[start:end]).split())
    goes_on = len(words) > EXCERPT_CHARACTERS or end < len(highlighted)
    return "…" * (start > line_at) + words[:EXCERPT_CHARACTERS] + "…" * goes_on


def matched(highlighted: str) -> list[str]:
    """The first few different matches, as the text spells them."""
    found = dict.fromkeys(_RESERVED.sub("", match) for match in _MATCH.findall(highlighted))
    return [match[:EXCERPT_CHARACTERS] for match in found if match][:_MOST_MATCHED]


def notes(markdown: str) -> Iterator[tuple[int, str, str]]:
    """Each note of the memory: its first line's number, the heading above it, and its text."""
    heading, start = "", 1
    lines = [*markdown.split("\n"), ""]
    for number, line in enumerate(lines[:-1], 1):
        if line.strip() and _continues_note(line, lines[number]):
            continue
        text = "\n".join(lines[start - 1 : number])
        is_heading = re.match(r"#+\s", text)
        if text.strip():
            yield start, "" if is_heading else heading, text
        heading, start = text if is_heading else heading, number + 1


def _phrase(term: str) -> str:
    return '"' + indexable(term.strip('"')) + ('"*' if term.endswith("*") else '"')


def _continues_note(line: str, following: str) -> bool:
    """`memory.append` leaves no blank line between notes, so a line is one unless it wraps."""
    if not following.strip() or _STARTS_A_BLOCK.match(following) or line.startswith("#"):
        return False
    is_mid_sentence = len(line) >= _WRAPPED_AT_LEAST and not line.rstrip().endswith(tuple(".!?"))
    return following[0].isspace() or is_mid_sentence
