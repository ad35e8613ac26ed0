"""Contrastive decoding (Li et al. 2023): prefer what the expert likes and a smaller amateur does not."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextword.decoding.beam import Beam, Judged
from nextword.decoding.filters import best, log_softmax, ranked, tempered
from nextword.decoding.seam import Ask, Asking, Row, Scores, Search
from nextword.decoding.task import Strategy, Task
from nextword.decoding.tokens import Tokens
from nextword.errors import NextwordError, check_number

IMPOSSIBLE = -9999.0  # stands for an amateur's log(0), which would make every total infinite
TRACED = 16  # plausible tokens of each step, besides the winner


@dataclass(frozen=True)
class Contrastive(Strategy):
    """Among tokens that the expert gives at least `alpha` times its best probability, maximise log expert / amateur.

    The paper's settings are `width=5, amateur_temperature=0.5, amateur_context=1`.
    """

    amateur: object  # a name or a loaded model
    alpha: float = 0.1
    width: int = 1
    amateur_temperature: float = 1.0
    amateur_context: int | None = None  # how many of the prompt's last tokens the amateur sees; None: all
    length_penalty: float = 1.0

    ranks = True

    def __post_init__(self) -> None:
        if self.amateur is None:
            raise NextwordError("Contrastive decoding needs an amateur: a smaller model with the same tokenizer.")
        Beam(self.width, self.length_penalty)  # it checks both
        check_number("alpha", self.alpha, 0, 1)
        check_number("amateur_temperature", self.amateur_temperature, 0.001)
        if self.amateur_context is not None:
            check_number("amateur_context", self.amateur_context, 1, whole=True)

    @property
    def most_results(self) -> int:
        return self.width

    def footprint(self, new_tokens: int) -> int:
        return self.width * new_tokens

    @property
    def companion(self) -> object:
        return self.amateur

    def search(self, task: Task) -> Search:
        return Beam(self.width, self.length_penalty).search_by(self._judge, task)

    def _judge(self, task: Task, beams: list[Tokens]) -> Asking[Judged]:
        assert task.companion is not None
        seen = min((self.amateur_context or len(task.prompt)) + beams[0].generated, task.companion.context)
        views = [beam if seen >= len(beam) else Tokens(beam.ids[-seen:]) for beam in beams]
        answers = yield [Ask(task.model, beam) for beam in beams] + [Ask(task.companion, view) for view in views]
        pairs = zip(beams, answers, answers[len(beams) :], strict=False)
        return ((own, partial(ranked, self._contrast(task, beam, own, amateur))) for beam, own, amateur in pairs)

    def _contrast(self, task: Task, beam: Tokens, expert_scores: Scores, amateur_scores: Scores) -> Row:
        expert = task.logprobs(beam, expert_scores)
        amateur = np.maximum(log_softmax(tempered(amateur_scores.logits, self.amateur_temperature)), IMPOSSIBLE)
        cut = float(expert.max()) + math.log(self.alpha) - 1e-6 if self.alpha else -np.inf
        contrast = np.where(expert >= cut, expert - amateur, -np.inf)
        if task.trace is not None:
            for token in dict.fromkeys(best(expert, TRACED, cut).tolist() + best(contrast, 1).tolist()):
                task.emit("contrasted", beam, token, expert=float(expert[token]), amateur=float(amateur[token]))
        return contrast
