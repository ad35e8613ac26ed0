import pytest

from nextword.backends.cpu import threads


@pytest.mark.parametrize(
    ("usable", "physical", "limit", "asked", "expected"),
    [
        (8, 4, "max 100000", None, 4),
        (64, 32, "max 100000", None, 8),
        (64, 32, "250000 100000", None, 2),
        (64, 32, "50000 100000", None, 1),
        (3, 32, None, None, 3),
        (6, None, None, None, 6),
        (64, 32, "250000 100000", 48, 48),
        (2, 2, None, 48, 2),
    ],
)
def test_the_team_fits_the_cores_and_the_quota(monkeypatch, tmp_path, usable, physical, limit, asked, expected):
    monkeypatch.setattr("os.process_cpu_count", lambda: usable)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: usable if logical else physical)
    monkeypatch.setattr(threads, "CPU_LIMIT", tmp_path / "cpu.max")
    if limit:
        threads.CPU_LIMIT.write_text(limit + "\n")
    assert threads.team_size(asked) == expected
