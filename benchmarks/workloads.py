"""What is timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    title: str
    call: str = "generate"  # the engine's method
    prompt_tokens: int = 16
    new_tokens: int = 0
    batch: int = 1
    sample: bool = False
    top_p: float | None = None
    beams: int = 1
    seed: int = 0
    prompt_is_read: bool = False  # before the clock starts
    busy: bool = False  # another process spins meanwhile

    @property
    def tokens(self) -> int:
        """What a rate counts: the prompt if reading it is the work, and otherwise the new tokens."""
        return self.batch * (self.new_tokens if self.new_tokens > 1 else self.prompt_tokens)

    def check(self, made: int) -> None:
        """An engine that stops early would seem fast."""
        if made != self.batch * self.new_tokens:
            raise RuntimeError(f"{self.title}: the engine made {made} tokens, not {self.batch * self.new_tokens}")


def sampled(new: int) -> Workload:
    return Workload("Sampled", new_tokens=new, sample=True)


def batch_of_16(new: int) -> Workload:
    return Workload("Batch of 16", new_tokens=new, sample=True, batch=16)


def prefill(length: int) -> Workload:
    return Workload(f"Prefill {length}", prompt_tokens=length, new_tokens=1)
