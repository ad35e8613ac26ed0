"""Which cache slot holds which token: a tree of every cached prefix, with one slot for each node.

Sequences that start alike share nodes, so beams, samples and repeated prompts are computed once. No request owns a
node. When slots run out, the leaves unused for longest are taken back, and a rejected draft is just such a leaf.
A guess that nothing built on is taken back at once, or most of a stream's slots would hold wrong guesses.
"""

from collections import OrderedDict
from weakref import WeakKeyDictionary

import numpy as np

from nextword.decoding.tokens import SharedArray, Tokens


class Node:
    __slots__ = ("children", "parent", "table", "token", "used")

    def __init__(self, parent: Node | None, token: int, table: SharedArray) -> None:
        self.parent, self.token = parent, token  # no parent: the root, or evicted
        self.table = table  # the slots of the path from the root
        self.children: dict[int, Node] = {}
        self.used = 0  # the last pass that ended here


class PrefixTree:
    def __init__(self, slots: int, plenty: int) -> None:
        self._slots, self._taken, self._pass = slots, 0, 1
        self.plenty = plenty  # a new slot takes memory, so past this many, old ones are used again if they can be
        self._root = Node(None, -1, SharedArray(np.empty(0, np.int64), 0))
        self._leaves: OrderedDict[Node, None] = OrderedDict()  # oldest first
        self._guesses: dict[Node, None] = {}  # leaves that no later pass has used
        self._found: WeakKeyDictionary[Tokens, Node] = WeakKeyDictionary()  # spares a walk from the root

    def next_pass(self) -> None:
        """Until this is called again, nothing that `find` or `grow` returns can be evicted."""
        self._pass += 1

    def find(self, tokens: Tokens) -> Node:
        """The node of the longest cached start of `tokens`."""
        node, unknown = self._root, []
        for earlier in tokens.lineage():
            if (known := self._found.get(earlier)) and known.parent:
                node = known
                break
            unknown.append(earlier)
        for earlier in reversed(unknown):
            for token in earlier.ids[node.table.length :].tolist():
                if token not in node.children:
                    return self._use(node)
                node = node.children[token]
            self._found[earlier] = node
        return self._use(node)

    def grow(self, node: Node, tokens: list[int], guess: bool = False) -> Node:
        """Add as many of `tokens` after `node` as there are slots for, and return the last node."""
        for token in tokens:
            if (slot := self._take_slot()) is None:
                break
            self._leaves.pop(node, None)
            self._guesses.pop(node, None)
            table = node.table.plus(slot, apart=guess)
            child = node.children[token] = Node(node, token, table)
            self._leaves[child] = None
            node = self._use(child)
            if guess:
                self._guesses[node] = None
        return node

    def _use(self, node: Node) -> Node:
        node.used = self._pass
        if node in self._guesses and node.parent:  # it was right
            del self._guesses[node]
            node.table = node.parent.table.plus(node.table.values.item(-1))
        if node in self._leaves:
            self._leaves.move_to_end(node)
        return node

    def _unused(self, leaves: dict[Node, None]) -> Node | None:
        for leaf in leaves:
            if leaf.used < self._pass:
                return leaf
        return None

    def _take_slot(self) -> int | None:
        guess = self._unused(self._guesses)
        leaf = guess or (self._unused(self._leaves) if self._taken >= min(self.plenty, self._slots) else None)
        if leaf is None or leaf.parent is None:
            if self._taken == self._slots:
                return None
            self._taken += 1
            return self._taken - 1
        parent, leaf.parent = leaf.parent, None
        self._guesses.pop(leaf, None)
        del self._leaves[leaf], parent.children[leaf.token]
        if not parent.children and parent is not self._root:
            self._leaves[parent] = None
            self._leaves.move_to_end(parent, last=leaf is guess or parent.used > leaf.used)
        return leaf.table.values.item(-1)
