"""Function calls, method calls and dictionary updates."""

import sys


class Tally:
    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    def add(self, key: str, amount: int) -> None:
        self.counts[key] = self.counts.get(key, 0) + amount


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def main(scale: int) -> None:
    tally = Tally()
    for number in range(1_000_000 * scale):
        tally.add(f"key{number % 5003}", fibonacci(number % 7))
    print(sum(tally.counts.values()))


main(int(sys.argv[1]))
