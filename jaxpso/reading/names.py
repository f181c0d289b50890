"""Column names: tidying them, finding the one a user means, and what they say about time."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from jaxpso.reading.options import Name

_ROLES = {
    "year": "year yr yyyy yy jahr année annee año ano anno год 年 年份",
    "quarter": "quarter qtr quartal trimestre 季度",
    "month": "month mon mo mnth mm monat mois mes mês mese месяц 月 月份",
    "week": "week wk woche kw semaine semana 周",
    "day": "day dy dd tag jour día dia giorno день 日",
    "yearday": "doy dayofyear yday",
    "hour": "hour hr hh hourofday stunde heure hora ora час 时 小时",
    "minute": "minute min mn minuto 分 分钟",
    "second": "second sec ss 秒",
    "time": "date time datetime timestamp ds dt ts period datum zeit fecha дата время 日期 时间 日付 날짜",
    "counter": "step timestep index idx row no instant",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}


def fold(name: object) -> str:
    """A name without its letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def role(name: str) -> str | None:
    """The part of a time that a column's name suggests.

    >>> role("Yr"), role("order_date"), role("sales")
    ('year', 'time', None)
    """
    words = re.findall(r"[^\W_]+", fold(name))
    if {"date", "datetime", "timestamp", "unix"} & set(words):
        return "time"
    return _ROLE_OF.get("".join(words))


def tidy(names: Iterable[object], earlier: Sequence[str] = ()) -> list[str]:
    """Distinct names without stray spaces, spelled as `earlier` spells them. Blanks are numbered."""
    given = [str(name).strip() or f"unnamed {position}" for position, name in enumerate(names)]
    spelling = {fold(name): name for name in earlier if name not in given}
    tidied: dict[str, None] = {}
    for name in given:
        stem = name = name if name in earlier else spelling.get(fold(name), name)
        copies = 1
        while name in tidied:
            copies += 1
            name = f"{stem} ({copies})"
        tidied[name] = None
    return list(tidied)


def match(name: Name, names: Sequence[str]) -> str | None:
    """The one of `names` that `name` stands for, if any."""
    if str(name) in names:
        return str(name)
    if isinstance(name, int):
        return names[name] if -len(names) <= name < len(names) else None
    alike = [each for each in names if fold(each) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def find(name: Name, names: Sequence[str], option: str, noun: str = "column") -> str:
    """Like `match`, but an unknown name is an error that suggests the nearest."""
    if (found := match(name, names)) is not None:
        return found
    folded = {fold(each): each for each in names}
    nearest = difflib.get_close_matches(fold(name), folded, n=1) or [f for f in folded if fold(name) in f]
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"There is no {noun} {name!r} for {option}.{hint} The {noun}s are {listed(names, 30)}.")


def listed(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(str(value)[:80]) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
