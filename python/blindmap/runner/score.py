"""How a model's outputs become one score an event, higher for the more unusual."""

import re
from dataclasses import dataclass

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Graph

CHOICES = "output:N (counted from 0), squares (their sum) or error (of reconstruction)"


@dataclass(frozen=True)
class ScoreRule:
    kind: str
    output: int = 0

    @classmethod
    def parse(cls, text: str) -> "ScoreRule":
        if found := re.fullmatch(r"(squares|error)|output:?(\d{0,9})", "".join(text.lower().split())):
            return cls(found[1] or "output", int(found[2] or 0))
        raise InputError(f"A score is {CHOICES}, not {text!r}.")

    @property
    def text(self) -> str:
        """As `parse` takes it."""
        return f"output:{self.output}" if self.kind == "output" else self.kind

    def require_fit(self, graph: Graph) -> None:
        outputs, inputs = graph.output_size, graph.input_size
        if self.output >= outputs:
            raise InputError(f"There is no output {self.output}. The model's are 0 to {outputs - 1}.")
        if self.kind == "error" and outputs != inputs:
            raise InputError(
                f"An error needs an output for each input; the model has {outputs} for {inputs}."
            )

    def step(self, graph: Graph) -> float:
        """Every score is a whole number of these. That number is its code, which firmware compares."""
        if self.kind == "error":
            raise InputError("An error depends on the real inputs, so it has no integer code to cut on.")
        steps = graph.output_steps
        return float(steps[self.output] if self.kind == "output" else steps.min() ** 2)

    def __call__(self, events: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.reshape(len(outputs), np.prod(outputs.shape[1:], dtype=int))
        if self.kind == "output":
            return outputs[:, self.output].copy()
        return np.square(outputs - events.reshape(outputs.shape) if self.kind == "error" else outputs).sum(
            axis=1
        )

    def __str__(self) -> str:
        named = {"squares": "the sum of the squared outputs", "error": "the squared reconstruction error"}
        return named.get(self.kind, f"output {self.output}")
