"""The figures that the parts have measured, as one table beside their goals."""

_rows = []


def note(work, ours, unit, peer="", theirs=None, goal=None):
    """Less is better in every figure."""
    beside = f"{peer} {theirs:.3g} | {theirs / ours:.2f}" if peer else " | "
    aim = "" if goal is None else f"{goal:.3g}, {'met' if ours <= goal else 'missed'}"
    _rows.append(f"| {work} | {ours:.3g} {unit} | {beside} | {aim} |")
    print(_rows[-1], flush=True)


def print_table():
    if _rows:
        print("\n| Work | tickpaper | Peer | Times as fast | Goal |\n|---|---|---|---|---|", *_rows, sep="\n")
