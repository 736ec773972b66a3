import pytest

from seq2seq import machine

VERSION_2 = (
    "0::/jobs/one",
    {"jobs/memory.max": "500000000", "jobs/one/memory.max": "max", "jobs/one/cpu.max": "50000 100000"},
)
VERSION_1 = (
    "4:memory:/absent\n2:cpu,cpuacct:/\n0::/",
    {
        "memory/memory.limit_in_bytes": "500000000",
        "cpu,cpuacct/cpu.cfs_quota_us": "100000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    },
)
UNLIMITED = ("0::/", {"memory.max": "max", "cpu.max": "max 100000"})


@pytest.mark.parametrize(("groups", "expected"), [(VERSION_2, (1, 5e8)), (VERSION_1, (1, 5e8)), (UNLIMITED, (8, 1e10))])
def test_control_groups_limit_cores_and_memory(tmp_path, monkeypatch, groups, expected):
    membership, contents = groups
    for name, content in {"membership": membership, **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**10}))
    assert (machine.usable_cores(), machine.usable_memory()) == expected
