"""The kinds of value that settings take. A config file's values arrive as text, and the setting decides their type."""

import re
from typing import Annotated

import webencodings
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"(?<!\d)(\d++(?:\.\d*+)?|\.\d++)"
_SPAN = re.compile(rf"{_NUMBER} ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?", re.IGNORECASE)


def parse_duration(value: object) -> float:
    """Return the seconds in a duration such as `90s`, `10m` or `1h30m`."""
    text = str(value).strip()
    seconds = sum(float(number) * _SECONDS[unit[0].lower()] for number, unit in _SPAN.findall(text))
    if _SPAN.sub("", text) or not seconds:
        raise ValueError("should be a duration with its unit, such as 90s, 10m or 1h30m")
    return seconds


def format_duration(seconds: float) -> str:
    """Return a duration such as `1h30m`, which `parse_duration` reads back."""
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    spans = {"h": hours, "m": minutes, "s": round(seconds, 6)}
    return "".join(_plain_number(number) + unit for unit, number in spans.items() if number) or "0s"


def _plain_number(number: float) -> str:
    """Format a number with no exponent and no trailing zeros."""
    return f"{number:f}".rstrip("0").rstrip(".")


def _parse_bytes(value: object) -> int:
    """Return the bytes in a size such as `800MB` or `4GiB`. Less than 1 MB is taken for a forgotten unit."""
    match = re.fullmatch(rf"{_NUMBER} ?(?:([KMGT])(i?)B?|B)?", str(value).strip(), re.IGNORECASE)
    if match:
        number, prefix, is_binary = match.groups()
        exponent = "KMGT".index(prefix.upper()) + 1 if prefix else 0
        size = float(number) * (1024 if is_binary else 1000) ** exponent
        if size >= 10**6:
            return int(size)
    raise ValueError("should be a size with its unit, such as 800MB or 4GB")


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str) and re.fullmatch(rf"{_NUMBER}[eE]\+?\d\d?", value):
        return float(value)  # pydantic takes the float 1e5 for a whole number, but not the text.
    return value


def _interval(value: object) -> int | str:
    if value == "epoch":
        return "epoch"
    if re.fullmatch(r"[1-9]\d*", str(value)):
        return int(str(value))
    try:
        return format_duration(parse_duration(value))
    except ValueError:
        raise ValueError("should be a duration such as 10m, a whole number of steps, or epoch") from None


def _intervals(value: object) -> int | str | list[int | str]:
    return [_interval(one) for one in value] if isinstance(value, list) and value else _interval(value)


def _column(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?\d+", value) else value


def _path(value: object) -> object:
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def check_device(device: str) -> str:
    numbers = device.partition(":")[2].split(",")
    if not re.fullmatch(r"cpu|(cuda|torch-cpu)(:\d{1,2}(,\d{1,2})*)?", device) or len(set(numbers)) < len(numbers):
        raise ValueError("should be cpu, cuda, GPUs by their numbers such as cuda:0,1, or torch-cpu")
    return device


def _encoding(label: str) -> str:
    # The labels are the web's, which spell latin-1 and utf-16-le without the last hyphen.
    known = webencodings.lookup(label) or webencodings.lookup("".join(label.rsplit("-", 1)))
    if known is None:
        raise ValueError("is not a known encoding; try utf-8, utf-16, windows-1252, shift_jis or gb18030")
    return str(known.name)


def _encodings(value: object) -> str | list[str]:
    """Check one entry or a list of them. An entry is an encoding's name, alone or after `FILE=`."""
    entries = []
    for entry in value if isinstance(value, list | tuple) and value else [value]:
        if not isinstance(entry, str) or entry.startswith("="):
            raise ValueError("should be the name of an encoding, or FILE=NAME for one file")
        file, equals, label = entry.rpartition("=")
        entries.append(file + equals + _encoding(label))
    return entries[0] if len(entries) == 1 else entries


Whole = Annotated[int, BeforeValidator(_number), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_number), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, BeforeValidator(_number), Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, BeforeValidator(_number), Field(ge=0, lt=1)]
Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Bytes = Annotated[int, BeforeValidator(_parse_bytes)]
Intervals = Annotated[int | str | list[int | str], BeforeValidator(_intervals)]  # steps, durations or "epoch"
Device = Annotated[str, AfterValidator(check_device)]
Column = Annotated[int | str, BeforeValidator(_column)]  # a number from 1, or a header's name
PathName = Annotated[str, BeforeValidator(_path), Field(min_length=1)]
Encoding = Annotated[str | list[str], BeforeValidator(_encodings)]
