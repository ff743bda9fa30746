"""A finite-state transducer from the characters of a sentence to its intent and slots."""

from array import array
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robot_listen.errors import ListenError

EPSILON, END, SPACE = 0, 3, ord(" ")  # Any other label is an ASCII code.
START_NODE, FINAL_NODE = 0, 1
MAX_ARCS = 500_000

Indices = NDArray[np.int32]


class Output(NamedTuple):
    slot: str | None  # None: `value` is the intent's name
    value: Any
    appends: bool = False  # to the slot's string so far


@dataclass(frozen=True, eq=False)
class Graph:
    """A path spells " words " and then END. A space after a space consumes nothing."""

    arc_starts: Indices  # (nodes + 1,)
    arcs: Indices  # (arcs, 3): label, target node, and index in `outputs` or -1
    outputs: list[Output]

    def parse(self, spoken_text: str) -> tuple[str, dict[str, Any]] | None:
        """The intent and slots of the first template that matches all of `spoken_text`."""
        labels = f" {spoken_text} {chr(END)}".encode("ascii")
        stack: list[tuple[int, int, tuple[int, ...]]] = [(START_NODE, 0, ())]
        visited = set()
        while stack:
            node, position, output_indices = stack.pop()
            if node == FINAL_NODE:
                return self._collect_outputs(output_indices)
            if (node, position) in visited:
                continue
            visited.add((node, position))
            is_after_space = position > 0 and labels[position - 1] == SPACE
            for label, target, output in self.arcs[
                self.arc_starts[node] : self.arc_starts[node + 1]
            ].tolist()[::-1]:
                is_free = label == EPSILON or (label == SPACE and is_after_space)
                if is_free or label == labels[position]:
                    stack.append(
                        (target, position + (not is_free), output_indices + (output,) * (output >= 0))
                    )
        return None

    def _collect_outputs(self, indices: tuple[int, ...]) -> tuple[str, dict[str, Any]]:
        intent, slots = "", dict[str, Any]()
        for slot, value, appends in (self.outputs[index] for index in indices):
            if slot is None:
                intent = value
            else:
                slots[slot] = slots.get(slot, "") + value if appends else value
        return intent, slots


class GraphBuilder:
    def __init__(self) -> None:
        self._arcs = array("i")  # source, label, target and output of each
        self._node_count = 2
        self._children: dict[tuple[int, int], int] = {}
        self._outputs: list[Output] = []
        self._output_indices: dict[str, int] = {}

    def add_node(self) -> int:
        self._node_count += 1
        return self._node_count - 1

    def add_arc(self, source: int, target: int, label: int = EPSILON, output: Output | None = None) -> int:
        """Returns `target`. Of two paths for one text, that with the earlier arc counts."""
        if len(self._arcs) >= 4 * MAX_ARCS:
            raise ListenError(
                f"it expands to over {MAX_ARCS:,} characters, the limit. "
                "Shorten the lists, or refer to a long list from fewer templates"
            )
        index = -1 if output is None else self._output_indices.setdefault(repr(output), len(self._outputs))
        if output is not None and index == len(self._outputs):
            self._outputs.append(output)
        self._arcs.extend((source, label, target, index))
        return target

    def add_text(self, node: int, text: str) -> int:
        """Returns the node after `text`. Texts from one node share their common prefix."""
        for label in text.encode("ascii"):
            if (node, label) not in self._children:
                self._children[node, label] = self.add_arc(node, self.add_node(), label)
            node = self._children[node, label]
        return node

    def build(self) -> Graph:
        arcs = np.array(self._arcs, np.int32).reshape(-1, 4)
        arcs = arcs[arcs[:, 0].argsort(kind="stable")]
        arc_starts = np.searchsorted(arcs[:, 0], np.arange(self._node_count + 1)).astype(np.int32)
        return Graph(arc_starts, np.ascontiguousarray(arcs[:, 1:]), self._outputs)
