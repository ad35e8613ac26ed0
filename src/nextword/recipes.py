"""How a model is sized and trained: the presets, and the choice of a size when none is named."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from nextword.errors import NextwordError, check_number
from nextword.spec import Family, ModelSpec

Optimizer = Literal["muon", "adamw"]
Decay = Literal["linear", "cosine"]

LENGTHS = ("steps", "minutes", "epochs")
MUON_RATES = 10  # Muon wants about this many times the learning rate of AdamW


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """What the training loop needs to know. The defaults are those of the small presets."""

    steps: int | None = None
    minutes: float | None = None  # in place of `steps`
    batch_size: int = 16  # sequences in a step, over all processes
    optimizer: Optimizer = "muon"
    learning_rate: float = 0.02
    warmup_steps: int = 10
    decay: Decay = "linear"  # to zero: over the last part of the run, or a half cosine over all of it
    decaying_part: float = 0.7  # of a run with linear decay
    weight_decay: float = 0.02  # of matrices and embeddings
    beta2: float = 0.95
    clip: float = 1.0  # the most that the gradient's norm may be; 0 is no limit
    dropout: float = 0.0
    seed: int = 0
    patience: int | None = None  # stop after this many evaluations in a row that find no better model

    def __post_init__(self) -> None:
        if self.steps is not None and self.minutes is not None:
            raise NextwordError("steps and minutes both set the length of the run. Give one of them.")
        if self.steps is not None:
            check_number("steps", self.steps, 1, whole=True)
        if self.minutes is not None:
            check_number("minutes", self.minutes, 0.001)
        if self.patience is not None:
            check_number("patience", self.patience, 1, whole=True)
        check_number("batch_size", self.batch_size, 1, 2**20, whole=True)
        check_number("learning_rate", self.learning_rate, 0)
        check_number("warmup_steps", self.warmup_steps, 0, whole=True)
        check_number("decaying_part", self.decaying_part, 0.000001, 1)
        check_number("weight_decay", self.weight_decay, 0)
        check_number("beta2", self.beta2, 0, 0.99999)
        check_number("clip", self.clip, 0)
        check_number("dropout", self.dropout, 0, 0.99)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        _check_choice("optimizer", self.optimizer, get_args(Optimizer))
        _check_choice("decay", self.decay, get_args(Decay))

    @property
    def length(self) -> str:
        length = f"{self.steps:,} steps" if self.steps else f"{self.minutes:g} minutes"
        return length.removesuffix("s") if length.startswith("1 ") else length


@dataclass(frozen=True, kw_only=True)
class Recipe(Schedule):
    """A pre-training run. With neither `steps` nor `minutes`, it lasts for `epochs` passes over the corpus."""

    family: Family = "llama"
    layers: int = 4
    width: int = 128
    heads: int = 4
    context: int = 64
    vocab_size: int = 1024  # of the tokenizer that is trained, if none is given
    epochs: float = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("family", self.family, get_args(Family))
        for name, most in ("layers", 1024), ("width", 2**16), ("heads", 1024), ("context", 2**20):
            check_number(name, getattr(self, name), 1, most, whole=True)
        check_number("vocab_size", self.vocab_size, 257, 2**22, whole=True)
        check_number("epochs", self.epochs, 0.000001)
        if self.width % (unit := self.heads * (2 if self.family == "llama" else 1)):
            raise NextwordError(f"With {self.heads} heads, width must be a multiple of {unit}, not {self.width}.")

    def overridden(self, fields: dict[str, Any]) -> Recipe:
        """With what follows from a change, unless that is given too: another optimizer's rate, or heads that fit."""
        implied: dict[str, Any] = {}
        if fields.get("optimizer", self.optimizer) != self.optimizer:
            implied["learning_rate"] = self.learning_rate * (1 / MUON_RATES if self.optimizer == "muon" else MUON_RATES)
        if isinstance(width := fields.get("width"), int) and width > 0 and width % (2 * self.heads):
            implied["heads"] = next(
                heads for heads in range(self.heads, 0, -1) if width % (2 * heads) == 0 or heads == 1
            )
        return replace(self, **implied | fields)

    def spec(self, vocabulary: int) -> ModelSpec:
        sizes = self.context, self.width, self.layers, self.heads, self.heads, self.width // self.heads
        gpt = ModelSpec(self.family, vocabulary, *sizes, 4 * self.width, post_norm=self.family == "gpt1")
        if self.family != "llama":
            return gpt
        return replace(
            gpt,
            feed_forward_width=max(64, 8 * self.width // 3 // 64 * 64),  # three matrices in the room of GPT's two
            activation="silu",
            gated=True,
            rms_norm=True,
            rotary_base=min(10_000.0, 8.0 * self.context),  # slower turns would be wasted on a short context
            attention_bias=False,
            feed_forward_bias=False,
        )


def check_one_length(choices: dict[str, Any]) -> None:
    if len(lengths := [name for name in LENGTHS if name in choices]) > 1:
        raise NextwordError(f"{' and '.join(lengths)} each set the length of the run. Give one of them.")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise NextwordError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


_GPT1 = Recipe(  # Radford et al. 2018
    family="gpt1",
    layers=12,
    width=768,
    heads=12,
    context=512,
    vocab_size=40_478,
    epochs=100,
    batch_size=64,
    optimizer="adamw",
    learning_rate=2.5e-4,
    warmup_steps=2000,
    decay="cosine",
    weight_decay=0.01,
    beta2=0.999,
    dropout=0.1,
)
PRESETS = {
    "tiny": Recipe(),
    "small": Recipe(layers=6, width=384, heads=6, context=256, vocab_size=8192, batch_size=32),
    "gpt1": _GPT1,
    # GPT-2's paper gives the model and the batch, but no optimizer settings.
    "gpt2": replace(
        _GPT1,
        family="gpt2",
        context=1024,
        vocab_size=50_257,
        epochs=1,
        batch_size=512,
        learning_rate=6e-4,
        warmup_steps=700,
        weight_decay=0.1,
        beta2=0.95,
        dropout=0.0,
    ),
}


def preset(name: str) -> Recipe:
    _check_choice("preset", name, tuple(PRESETS))
    return PRESETS[name]


# Continued pre-training: small steps at a low rate, so that the model keeps what it knows.
ADAPTATION = Recipe(
    optimizer="adamw", learning_rate=2e-4, batch_size=4, context=512, epochs=2, weight_decay=0.01, beta2=0.99
)

BYTES_PER_TOKEN = 4
DEFAULT_MINUTES = 10  # what a size is chosen for when the run has no time limit; the run may be longer
TOKENS_PER_PARAMETER = 4  # the fewest that a size must get to read
PARAMETERS_PER_TOKEN = 8  # the most for each token of the corpus; a larger model only learns it by heart
_SIZES = (  # layers, width, context, vocabulary, batch
    (4, 128, 64, 1024, 16),
    (4, 192, 128, 2048, 16),
    (4, 256, 128, 4096, 32),
    (6, 384, 256, 8192, 32),
    (8, 512, 512, 16_384, 64),
    (12, 768, 1024, 32_768, 128),
)


def suited_recipe(corpus_bytes: int, flops: float, minutes: float | None, vocabulary: int | None = None) -> Recipe:
    """The largest model that both the corpus and the time can feed. A token costs about 6 operations a parameter."""
    tokens, operations = corpus_bytes / BYTES_PER_TOKEN, flops * 60 * (minutes or DEFAULT_MINUTES)
    recipes = [
        Recipe(
            layers=layers, width=width, heads=max(4, width // 64), context=context, vocab_size=words, batch_size=batch
        )
        for layers, width, context, words, batch in _SIZES
    ]
    sizes = {recipe: recipe.spec(vocabulary or recipe.vocab_size).parameters for recipe in recipes}
    most = min(PARAMETERS_PER_TOKEN * tokens, (operations / (6 * TOKENS_PER_PARAMETER)) ** 0.5)
    recipe = max((recipe for recipe in recipes if sizes[recipe] <= most), key=sizes.__getitem__, default=recipes[0])
    affordable = operations / (6 * sizes[recipe] * max(tokens, 1))  # epochs
    return replace(recipe, epochs=min(recipe.epochs, max(1, affordable)))
