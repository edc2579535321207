"""The steps of a regular expression, which `re` does not tell, and texts that strain it."""

import re
from functools import cache
from re import _compiler, _parser
from re import _constants as op

_CHARACTERS = [*map(chr, range(128)), "é", "\x85", "登", "\u202e"]
_LIKELY = "a1 \n\t-._:#/\"'"
_REPEATS = (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT)
_HIGHEST_BOUND = 12  # A bound of 500 is a constant factor, but looks like growth on short inputs.


class Backtracker:
    """Tries what `re` tries, in the same order, without its shortcuts."""

    def __init__(self, pattern):
        source = pattern.pattern
        self.source = source.decode("latin-1") if isinstance(source, bytes) else source
        self.flags, self.is_exact, self.steps = pattern.flags, True, 0
        self._tree = _parser.parse(self.source, self.flags)
        self._leaf = cache(self._compile_leaf)

    def spans(self, text, method):
        """Of each match that `match`, `fullmatch` or any searching method finds."""
        self.steps, self._text, self._groups = 0, text, {}
        spans, start = [], 0
        while start <= (0 if method.endswith("match") else len(text)):
            ends = self._ends(self._tree.data, start, self._tree.state.flags)
            end = next((end for end in ends if method != "fullmatch" or end == len(text)), None)
            spans += [] if end is None else [(start, end)]
            start = max(end or 0, start + 1)
        return spans

    def example(self, random, nodes=None):
        """A text that matches, or nearly."""
        text = ""
        for kind, value in self._tree if nodes is None else nodes:
            if kind in _REPEATS:
                count = min(value[0] + random.randrange(3), value[1])
                text += "".join(self.example(random, value[2]) for _ in range(count))
            elif kind is op.SUBPATTERN:
                text += self.example(random, value[3])
            elif kind is op.BRANCH:
                text += self.example(random, random.choice(value[1]))
            elif kind in (op.LITERAL, op.NOT_LITERAL, op.IN, op.ANY):
                fits = self._leaf(kind, _hashable(value), self._tree.state.flags).match
                choices = [*filter(fits, _LIKELY)] or [*filter(fits, _CHARACTERS)]
                text += random.choice(choices or "?")
        return text

    def _ends(self, nodes, at, flags):
        if not nodes:
            yield at
            return
        for end in self._node(*nodes[0], at, flags):
            yield from self._ends(nodes[1:], end, flags)

    def _node(self, kind, value, at, flags):
        self.steps += 1
        if kind in _REPEATS:
            low, high, body = value
            if max(low, _HIGHEST_BOUND) < high < op.MAXREPEAT:
                high, self.is_exact = max(low, _HIGHEST_BOUND), False
            ends = self._repeat(body.data, low, high, kind is op.MIN_REPEAT, at, flags)
            for end in ends:
                yield end
                if kind is op.POSSESSIVE_REPEAT:
                    return
        elif kind is op.SUBPATTERN:
            group, added, removed, body = value
            for end in self._ends(body.data, at, (flags | added) & ~removed):
                self._groups[group] = self._text[at:end]
                yield end
        elif kind is op.BRANCH:
            for branch in value[1]:
                yield from self._ends(branch.data, at, flags)
        elif kind in (op.ASSERT, op.ASSERT_NOT):
            start = at - (value[1].getwidth()[0] if value[0] < 0 else 0)
            holds = start >= 0 and next(self._ends(value[1].data, start, flags), None) is not None
            yield from [at] if holds == (kind is op.ASSERT) else []
        elif kind is op.GROUPREF:
            earlier = self._groups[value]
            yield from [at + len(earlier)] if self._text.startswith(earlier, at) else []
        elif found := self._leaf(kind, _hashable(value), flags).match(self._text, at):
            yield found.end()

    def _repeat(self, body, low, high, is_lazy, at, flags):
        """Depth first, on a stack of our own: a repeat may be longer than Python's allows."""
        stack = [(at, self._ends(body, at, flags))]
        if is_lazy and not low:
            yield at
        while stack:
            start, ends = stack[-1]
            end = next((end for end in ends if end > start), None) if len(stack) <= high else None
            if end is not None:
                stack.append((end, self._ends(body, end, flags)))
                yield from [end] if is_lazy and len(stack) > low else []
            else:
                stack.pop()
                yield from [start] if not is_lazy and len(stack) >= low else []

    def _compile_leaf(self, kind, value, flags):
        state = _parser.State()
        state.flags = flags
        return _compiler.compile(_parser.SubPattern(state, [(kind, value)]))


def _hashable(value):
    return tuple(value) if isinstance(value, list) else value


def pumped(random, example):
    """A function from a count to the example with one piece repeated so often, and cut after it."""
    start = random.randrange(len(example) + 1)
    piece = random.choice(
        [example[start : start + random.randint(1, 4)], example[:start], random.choice(_LIKELY)]
    )
    ending = random.choice(["", "\0", "x", "\n", example[start:]])
    return lambda count: example[:start] + piece * count + ending


def strain(pattern, method, random, tries=40):
    """A text on which the steps grow faster than its length, if one is found."""
    backtracker = Backtracker(pattern)
    real = re.compile(backtracker.source, backtracker.flags)
    runs = [lambda count, character=character: character * count + "\0" for character in _LIKELY]
    for text_of in [*runs, *(pumped(random, backtracker.example(random)) for _ in range(tries))]:
        steps = []
        for text in map(text_of, (13, 26, 52)):
            spans = backtracker.spans(text, method)
            found = getattr(real, method if method.endswith("match") else "search")(text)
            assert not backtracker.is_exact or spans[:1] == ([found.span()] if found else [])
            steps.append(backtracker.steps)
        # Linear growth doubles the difference, and quadratic growth nearly quadruples it.
        if steps[2] - steps[1] > 2.8 * max(steps[1] - steps[0], 100):
            return text_of(3)
    return None
