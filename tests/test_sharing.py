"""`avste share`, with a mock of the hub on loopback."""

import getpass
import json
import shutil
from pathlib import Path

import hub_server
import pytest
import torch
from helpers import STORED, avste, refusal
from huggingface_hub import ModelCard, constants
from short_runs import SHORT

import avste as package
from avste.errors import InputError
from avste.evaluation.results import Results
from avste.model import checkpoint
from avste.report.comparison import Comparison, Entry
from avste.report.tables import summary_table


@pytest.fixture(autouse=True)
def hub(mimi, tmp_path, monkeypatch):
    """No test here can reach another hub. Mimi has been loaded before."""
    with hub_server.serving() as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path / ".hub"),
            "HF_TOKEN_PATH": str(tmp_path / ".token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_TOKEN", hub_server.TOKEN)
        yield hub


@pytest.fixture(scope="module")
def home(corpus, tmp_path_factory):
    """A run and its results, with their user's name in every path."""
    home = tmp_path_factory.mktemp("annabel")
    for name in ("own", "noise", "speech"):
        shutil.copytree(corpus / "data" / name, home / "data" / name.replace("own", "annabel_`|"))
    Path(home / "raw").symlink_to(corpus / "raw")
    data = ["data=own", f"data.root={home}/data"]
    data += [f"data.{s}='{home}/data/annabel_`|/{s}.jsonl'" for s in ("train", "valid", "test")]
    run = home / "annabel-run"
    avste("train", *SHORT, *data, "trainer.steps=3", "trainer.keep_last=2", f"output={run}")
    grid = ["conditions.sources=[noise]", "conditions.snr_db=[0]", "conditions.clean=false"]
    options = ["clips=1", "examples=0", "metrics=[accuracy]", "video=missing"]
    avste("eval", "tokens", *data, *grid, *options, f"checkpoint={run}", f"output={home}/results")
    return home


def test_the_folder_has_a_card_of_data_settings_and_results_and_nothing_private(
    home, hub, monkeypatch
):
    monkeypatch.setattr(getpass, "getuser", lambda: "annabel")
    results = ["--results", home / "results"]
    avste("share", home / "annabel-run", "--output=shared", "--license=mit", *results)
    assert not hub.requests
    for path in Path("shared").iterdir():
        assert b"annabel" not in path.read_bytes() and b"pytest" not in path.read_bytes()
    card = ModelCard.load("shared/README.md")
    assert (card.data.license, card.data.library_name) == ("mit", "avste")
    assert "| Speech | `user_??/train.jsonl` | 6 | 0.24 |" in card.text
    assert "`steps=3`" in card.text and "video `missing`" in card.text
    measured = summary_table(Comparison([Entry(Results.read(home / "results"))]), "accuracy")
    figure = str(measured.rows[-1][-1])
    assert figure in next(line for line in card.text.splitlines() if "| This model" in line)
    loaded, original = (checkpoint.load(x).state_dict() for x in ("shared", home / "annabel-run"))
    torch.testing.assert_close(loaded, original, atol=0, rtol=0)

    avste("average", home / "annabel-run", "--output=mean.safetensors")
    assert b"annabel" not in Path("mean.safetensors").read_bytes()
    assert "another checkpoint" in refusal("share", "mean.safetensors", "--output=new", *results)
    assert not Path("new").exists()
    avste("share", "mean.safetensors", "--output=new")
    assert "The mean of 2 checkpoints" in Path("new/README.md").read_text()
    first, second = (json.loads(Path(x, "config.json").read_text()) for x in ("shared", "new"))
    assert first["origin"] == second["origin"]


def test_an_upload_is_private_keeps_an_edited_card_and_loads_by_its_name(hub, capsys):
    avste("share", STORED / "finished", "--output=shared")
    assert "`own/train.jsonl`" in Path("shared/README.md").read_text()
    Path("shared/README.md").write_text("Mine.")
    Path("shared/notes.txt").write_text("not for the hub")
    avste("share", "shared", "--output=shared", "--upload=ann/lips")
    assert "which is private" in capsys.readouterr().out
    repository = hub.repositories["ann/lips"]
    names = ("model.safetensors", "README.md", "config.json")
    assert repository.files == {name: Path("shared", name).read_bytes() for name in names}
    assert repository.private and repository.files["README.md"] == b"Mine."

    expected = checkpoint.load(STORED / "finished").state_dict()
    for name in ("ann/lips", "hf://ann/lips", "hf://ann/lips/model.safetensors"):
        torch.testing.assert_close(checkpoint.load(name).state_dict(), expected, atol=0, rtol=0)
    assert package.load("ann/lips").lookahead_ms == 147
    with pytest.raises(InputError, match="no checkpoint at ann/lisp, and cannot get"):
        package.load("ann/lisp")


def test_only_public_makes_it_public_and_a_failure_is_one_line(hub, monkeypatch):
    command = ["share", STORED / "paper.safetensors", "--output=shared", "--upload=ann/lips"]
    avste(*command, "--public")
    assert not hub.repositories["ann/lips"].private
    assert 'avste.load("ann/lips")' in hub.repositories["ann/lips"].files["README.md"].decode()
    hub.repositories["ann/lips"].files.clear()
    assert "pass --overwrite" in refusal(*command)
    assert "it is public, so pass --public" in refusal(*command, "--overwrite")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "cannot upload to ann/lips" in refusal(*command, "--overwrite", "--public")
    monkeypatch.delenv("HF_TOKEN")
    assert "needs a token" in refusal(*command, "--overwrite", "--public")
    assert not hub.repositories["ann/lips"].files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["general", "--output=.", "--overwrite"], "holds other files"),
        (["general", "--output=a", "--upload=lips"], "takes OWNER/NAME"),
        (["general", "--output=a", "--public"], "needs --upload"),
        (["general", "--output=a", "--license=mit\nx: y"], "one of the hub's ids"),
        (["general", "--output=a", "--results=mine"], "holds no results"),
        # Mistyped paths are not looked for on the hub.
        (["runs/typo", "--output=a"], "no checkpoint at"),
        (["mine/typo", "--output=a"], "no checkpoint at"),
        (["other/typo.safetensors", "--output=a"], "no checkpoint at"),
    ],
)
def test_bad_arguments_write_and_send_nothing(arguments, message, hub):
    Path("mine").mkdir()
    assert message in refusal("share", *arguments)
    assert not hub.requests and [path.name for path in Path().iterdir()] == ["mine"]
