"""The keys of `train --set` that both flows share."""

from typing import Annotated, Literal

from msgspec import Meta

from tickpaper.training import TrainParams

Steps = Annotated[int, Meta(ge=1, le=64)]
Weight = Annotated[float, Meta(ge=0, le=100)]
Width = Annotated[int, Meta(ge=2, le=512)]
Degrees = Annotated[float, Meta(ge=3, le=1000)]


class FlowParams(TrainParams, frozen=True, kw_only=True):
    epochs: Annotated[int, Meta(ge=1)] = 30
    patience: Annotated[int, Meta(ge=1)] = 10
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.01
    batches_per_epoch: Annotated[int, Meta(ge=1)] = 100  # at most
    field: Literal["tanh", "residual"] = "tanh"
    hidden: Width = 64
    blocks: Annotated[int, Meta(ge=1, le=8)] = 3  # of the residual field
    trace: Literal["exact", "hutchinson"] | None = None  # exact for tanh, estimated for residual
    solver: Literal["euler", "rk4", "dopri5"] = "rk4"
    steps: Steps = 4
    tolerance: Annotated[float, Meta(ge=1e-10, le=0.1)] = 1e-4  # of dopri5
    adjoint: bool = False
    kinetic_weight: Weight = 0.002
    jacobian_weight: Weight = 0.0
    base: Literal["student_t", "normal"] = "student_t"
    degrees: Degrees = 12.0
    serve_steps: Steps | None = None  # the fewest that agree with dopri5

    @property
    def base_degrees(self) -> float | None:
        return self.degrees if self.base == "student_t" else None

    @property
    def estimates_trace(self) -> bool:
        return self.trace == "hutchinson" if self.trace else self.field == "residual"
