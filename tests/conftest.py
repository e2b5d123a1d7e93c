import os
import shutil
import tempfile
from pathlib import Path

import pytest

import spamnb
from tests.support import DEMO, FIXTURES


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may touch the real user's model, configuration or mail."""
    for name in ("SPAMNB_MODEL", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    spamnb.train(DEMO / "Maildir", model=folder / "model.npz", settings=spamnb.Settings())
    return folder


@pytest.fixture
def model(trained_folder, home):
    """The demo Maildir's model, where commands look by default."""
    return shutil.copytree(trained_folder, home / ".local/share/spamnb") / "model.npz"


@pytest.fixture
def classifier(model):
    return spamnb.Classifier.open(model)


@pytest.fixture
def maildir(home):
    return shutil.copytree(DEMO / "Maildir", home / "Maildir")


@pytest.fixture
def shallow_folder():
    """A short path, for sockets, that other users can reach."""
    with tempfile.TemporaryDirectory(prefix="spamnb") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def released(home):
    """The model and ledger that the first release made of the demo mail, and one correction."""
    return shutil.copytree(FIXTURES / "format-1", home / "released") / "model.npz"


@pytest.fixture
def inbox(model, maildir):
    """The demo Maildir with all of its mail read, and its model."""
    for path in maildir.glob("**/cur/*"):
        path.rename(f"{path}:2,S")
    return maildir
