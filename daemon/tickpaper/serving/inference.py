"""What every model does when an inference fails."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def try_inference(report: Callable[[str, str], None], infer: Callable[[], Result]) -> Result | None:
    """`infer()`, or None after its error was given to `report`, such as a strategy's own.

    `infer` runs the model and returns what it read, raising ValueError if that is of no use.
    """
    try:
        return infer()
    except Exception as error:  # onnxruntime's errors have no common base
        report("inference_failed", str(error))
        return None
