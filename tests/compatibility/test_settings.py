"""Every config key of each release is still accepted, with each kind of value that it took."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from compatibility.interface import HERE, key_types, s2s

RELEASES = sorted(path.parent for path in HERE.glob("*/settings.yaml"))
# What a stored config leaves open is made small, so that it trains at once.
SMALL = {"output": "new", "data.train": "pairs.tsv", "train.max_steps": 1} | {
    f"model.{key}": size for key, size in {"dim": 8, "ffn_dim": 8, "encoder_layers": 1, "decoder_layers": 1}.items()
}


def stored(name):
    return [
        pytest.param(config, id=f"{release.name}, {title}")
        for release in RELEASES
        if (release / name).exists()
        for title, config in yaml.safe_load((release / name).read_bytes()).items()
    ]


@pytest.fixture
def _with_files(_among_samples):
    pairs = [line.split("\t") for line in Path("pairs.tsv").read_text("utf-8").splitlines() if line.isascii()][:20]
    pairs = [(f"{source} one", f"{target} eins") for source, target in pairs]
    Path("snt").mkdir()
    for names, lines in zip(
        [("a.en", "snt/a.enu.snt"), ("a.de", "snt/a.deu.snt")], zip(*pairs, strict=True), strict=True
    ):
        for name in names:
            Path(name).write_text("".join(f"{line}\n" for line in lines))
    Path("a.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in [("en", "de"), *pairs]))
    Path("words.txt").write_text("one\ntwo\neins\nzwei\n")
    Path("a.vec").write_text("one 1 0\neins 0 1\n")
    shutil.copytree(HERE.parent / "formats/v2-t5/adapted/model", "t5")


def nested(settings):
    config = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (config.setdefault(section, {}) if section else config)[name] = value
    return config


def part_like(found, given):
    """Return the part of `found` that `given` speaks of. The rest was chosen, or is new."""
    if isinstance(found, dict) and isinstance(given, dict):
        return {key: part_like(found.get(key), value) for key, value in given.items()}
    if isinstance(found, list) and isinstance(given, list) and len(found) == len(given):
        return list(map(part_like, found, given))
    return found


@pytest.mark.usefixtures("_with_files")
@pytest.mark.parametrize("config", stored("settings.yaml"))
def test_a_released_config_trains_with_its_settings_in_force(config):
    Path("config.yaml").write_text(yaml.safe_dump(nested(SMALL | config["kept"] | config.get("accepted", {}))))
    s2s("train --config config.yaml")
    kept = nested(config["kept"])
    assert part_like(yaml.safe_load(Path("new/config.yaml").read_bytes()), kept) == kept
    assert Path("new/model/model.safetensors").exists()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_stored_configs_have_every_key_that_the_release_wrote(release):
    so_far = RELEASES[: RELEASES.index(release) + 1]  # A release stores only what it adds.
    configs = [config for one in so_far for config in yaml.safe_load((one / "settings.yaml").read_bytes()).values()]
    given = [nested(settings) for config in configs for settings in config.values()]
    written = json.loads((release / "keys.json").read_bytes())["config.yaml"]
    assert written.keys() - {path for config in given for path, _ in key_types(config)} == set()


@pytest.mark.usefixtures("_with_files")
@pytest.mark.parametrize("config", stored("seq2seqsharp.json"))
def test_a_config_of_seq2seqsharp_trains_and_translates_with_no_key_passed_over(config):
    Path("options.json").write_text(json.dumps(config))
    assert "no effect" not in s2s("train --config options.json").stderr
    s2s("test --config options.json")
    assert len(Path("out.txt").read_text("utf-8").splitlines()) == 20
