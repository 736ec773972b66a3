import pytest

from seq2seq import machine

MB = 10**6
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


def pretend(tmp_path, monkeypatch, membership, contents):
    """Put this process, with 100 MB in use, into these control groups on a machine of 8 cores and 10 GB."""
    for name, content in {"membership": membership, **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**10, "available": 9000 * MB}))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: type("Memory", (), {"rss": 100 * MB, "vms": 0}))


@pytest.mark.parametrize(("groups", "expected"), [(VERSION_2, (1, 5e8)), (VERSION_1, (1, 5e8)), (UNLIMITED, (8, 1e10))])
def test_control_groups_limit_cores_and_memory(tmp_path, monkeypatch, groups, expected):
    pretend(tmp_path, monkeypatch, *groups)
    assert (machine.usable_cores(), machine.usable_memory()) == expected


FULL = {"memory.max": 2000 * MB, "memory.current": 1900 * MB}
CACHE = f"file {1700 * MB}\nshmem {200 * MB}\nactive_file {500 * MB}\ninactive_file {1000 * MB}"
FULL_VERSION_1 = {"memory/memory.limit_in_bytes": 2000 * MB, "memory/memory.usage_in_bytes": 1900 * MB}
CACHE_VERSION_1 = f"inactive_file {MB}\ntotal_active_file {100 * MB}\ntotal_inactive_file {200 * MB}"
HIDDEN_PARENT = {"memory/memory.limit_in_bytes": 2**63, "memory/memory.stat": f"hierarchical_memory_limit {1950 * MB}"}
FREE_MEMORY = {
    "others use most": ("0::/", FULL, 100),
    "only we use any": ("0::/", FULL | {"memory.current": 100 * MB}, 1900),
    "the page cache is free, but shared memory is not": ("0::/", FULL | {"memory.stat": CACHE}, 1600),
    "memory.high": ("0::/", {"memory.max": "max", "memory.high": 1000 * MB, "memory.current": 300 * MB}, 700),
    "others fill the parent": ("0::/a", FULL | {"a/memory.max": 1000 * MB, "a/memory.current": 100 * MB}, 100),
    "no limit": ("0::/", FULL | {"memory.max": "max", "memory.high": "max"}, 9000),
    "version 1": ("4:memory:/", FULL_VERSION_1 | {"memory/memory.stat": CACHE_VERSION_1}, 400),
    "version 1, with a hidden parent": ("4:memory:/docker/a", FULL_VERSION_1 | HIDDEN_PARENT, 50),
}


@pytest.mark.parametrize("case", FREE_MEMORY)
def test_what_others_use_of_a_control_group_is_not_free(tmp_path, monkeypatch, case):
    membership, contents, megabytes = FREE_MEMORY[case]
    pretend(tmp_path, monkeypatch, membership, contents)
    assert machine.free_memory(None) == megabytes * MB
