"""Made-up words with the lengths, cases and punctuation of signs."""

from collections.abc import Sequence

import numpy as np

_COMMON = (  # noqa: SIM905 - a list of words reads best as text
    "the of and to in for on at by no a is it be or you all not this with from your only are will open exit fire door "
    "keep please park parking road street lane house centre way out stop private public service entrance office "
    "warning danger notice area free sale shop cafe hotel bank post station library school university room floor "
    "push pull closed hours first aid information welcome building city north south east west quality digital "
    "system power water total price cash thank new old little big high mill hill will fill & I"
).split()
_ONSETS = ["", "", *"bcdfghjklmnpqrstvwyzstrlmnc", "ch", "sh", "th", "st", "pr", "br", "tr", "fl", "gr", "qu", "wh"]
_VOWELS = [*"aeiouaeioeaiey", "ea", "ou", "oo", "ee", "ai", "io"]
_CODAS = ["", "", "", "", *"nrstldmxkgpnrs", "ng", "ll", "ck", "nt", "ss", "ff", "tt"]
_NUMBERS = (
    *("#", "#", "##", "##", "###", "####", "####", "#####", "######", "#.#", "##%", "A##", "#am", "(##)"),
    *("##:##", "##-##", "##/##/##", "###-####", "#,###"),
)
_PRICES = ("#.##", "##.##", "###.##", "$#.##", "$##.##", "$##.99", "$###", "$#,###.##", "£##.##", "##,##")
# Without I and l, which alone are only a bar.
_LONE = "0123456789" * 3 + "ABCDEFGHJKLMNPQRSTUVWXYZ" * 2 + "abdefghkmnpqrstxyz"


def pick[T](rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.random() * len(options))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def digits(rng: np.random.Generator, pattern: str) -> str:
    return "".join(pick(rng, "0123456789") if character == "#" else character for character in pattern)


def number(rng: np.random.Generator) -> str:
    return digits(rng, pick(rng, _NUMBERS))


def price(rng: np.random.Generator) -> str:
    return digits(rng, pick(rng, _PRICES))


def lone_character(rng: np.random.Generator) -> str:
    return pick(rng, _LONE)


def random_word(rng: np.random.Generator) -> str:
    kind = rng.random()
    if kind < 0.13:
        return price(rng) if kind < 0.03 else number(rng)
    if kind < 0.5:
        return pick(rng, _COMMON)
    syllables = pick(rng, (1, 1, 1, 2, 2, 2, 2, 3, 3, 4))
    word = "".join(pick(rng, _ONSETS) + pick(rng, _VOWELS) + pick(rng, _CODAS) for _ in range(syllables))
    if kind < 0.52:
        return f"www.{word}.com"
    return word + pick(rng, (".", ",", ":", "!", "'s")) if kind < 0.58 else word


def random_lines(rng: np.random.Generator, lines: int, letters: float, *, prose: bool = False) -> list[list[str]]:
    """Lines of one or more words, each line about `letters` long at most."""
    case = str.lower if prose else pick(rng, (str.upper, str.upper, str.capitalize, str.capitalize, str.lower))
    result = []
    for _ in range(lines):
        room = letters * rng.uniform(0.85 if prose else 0.5, 1)
        line = [case(random_word(rng)[: max(1, int(letters))])]
        while (room := room - len(line[-1]) - 1) > 2:
            line.append(case(random_word(rng)))
        result.append([word.capitalize() if case is str.lower and rng.random() < 0.15 else word for word in line])
    return result
