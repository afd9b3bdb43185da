import gc
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from ravine.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def ravine_command(capsys):
    """Runs `ravine ARGUMENTS` in this process, and returns the exit code, stdout and stderr."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Collecting imports large libraries, whose objects the garbage collector need never visit."""
    gc.disable()
    try:
        if not hasattr(session.config, "workerinput"):
            return (yield)
        # In a new environment, workers that start together would each compile every module.
        shared = Path(session.config.option.basetemp).parent
        with FileLock(shared / "collecting"):
            if not (shared / "compiled").exists():
                (shared / "compiled").touch()
                return (yield)
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(
        key=lambda item: item.path.parent.name != "lab" and item.path.name != "test_install.py"
    )
