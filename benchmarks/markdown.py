"""Prints a Markdown table a row at a time, as the results come."""


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
