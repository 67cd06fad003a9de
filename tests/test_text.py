"""Tables and transcripts are read whole, or the row or the clip at fault is named."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import avste
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saving import sweep

from avste.data.layouts import audioset
from avste.data.manifest import read_manifest
from avste.errors import InputError
from avste.io.text import read_columns

COLUMNS = ("role", "start", "end", "text")


def texts(content):
    Path("turns").write_text(content)
    return [row[3] for _, row in read_columns(Path("turns"), COLUMNS)]


def test_an_unquoted_comma_names_its_row():
    with pytest.raises(InputError, match="line 2: 5 cells for 4 columns"):
        texts("role,start,end,text\nuser,0.5,2.25,well, how are you\n")


def test_a_line_break_in_a_cell_still_divides_words():
    assert texts('role,start,end,text\nagent,2,4,"thank\nyou"\n')[0].split() == ["thank", "you"]


@pytest.mark.parametrize("said", [['"Hamlet" is good'], ['"To be', "or", 'not"'], ['a 12" disc']])
def test_quotes_in_a_tab_separated_file_are_read_as_written(said):
    assert texts("role\tstart\tend\ttext\n" + "".join(f"user\t0\t1\t{x}\n" for x in said)) == said


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    said=st.lists(st.text("a\"',;\n é\u2028\x0c").map(lambda x: f"<{x}>"), min_size=1, max_size=4),
    separator=st.sampled_from("\t;,"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_any_text_that_a_spreadsheet_saves_is_read_back(said, separator, quoting):
    with open("turns", "w", newline="", encoding="utf-8-sig") as file:
        rows = [["A title, of sorts"], COLUMNS, *(["user", "0,5", 1, text] for text in said)]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    assert [row[3] for _, row in read_columns(Path("turns"), COLUMNS)] == said


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(("name", "line"), [("a.txt", "cafe"), ("transcripts.tsv", "a\tcafe")])
def test_a_transcript_that_is_not_utf8_costs_only_its_clip(encoding, name, line, capsys):
    for folder, codec in (("in/bad", encoding), ("in/good", "utf-8")):
        Path(folder).mkdir(parents=True)
        soundfile.write(f"{folder}/a.wav", sweep(0.1), 16000)
        accent = "é" if codec == "latin-1" else ""
        Path(folder, name).write_text(line + accent, codec)
    avste("prepare", "audio", "in", "out", "--workers=1")
    assert [(clip.id, clip.text) for clip in read_manifest("out/all.jsonl")] == [("good/a", "cafe")]
    assert "transcript is not UTF-8: 1" in capsys.readouterr().out


def prepare_with_list(content):
    """The text that `prepare audio` finds for each of two clips."""
    Path("in").mkdir()
    for name in "ab":
        soundfile.write(f"in/{name}.wav", sweep(0.1), 16000)
    Path("in/transcripts.tsv").write_text(content)
    avste("prepare", "audio", "in", "out", "--workers=1")
    return {clip.id: clip.text for clip in read_manifest("out/all.jsonl")}


@pytest.mark.parametrize(
    "content",
    [
        "a\twell, how\nb.wav\tthank you\n",
        "a well, how\nb thank you\n",
        'name,text\na,"well, how"\nb,"thank\nyou"\n',
        "a;well, how\nb;thank you\n",
        '"a"\t"well, how"\n"b"\t"thank you"\n',
    ],
)
def test_a_list_of_transcripts_gives_the_same_texts_however_it_was_saved(content):
    assert prepare_with_list(content) == {"a": "well, how", "b": "thank you"}


def test_a_listed_text_that_fell_into_two_cells_costs_its_clip(capsys):
    assert prepare_with_list("a,well, how\nb,thank you\n") == {"b": "thank you"}
    assert "transcripts.tsv, line 1" in capsys.readouterr().out


def test_a_list_that_names_no_clip_is_pointed_out(capsys):
    assert prepare_with_list("hello\ta\nthere\tb\n") == {"a": None, "b": None}
    assert "No line of" in capsys.readouterr().err


def test_audiosets_list_after_a_spreadsheet_has_saved_it():
    Path("list.csv").write_text('# YTID\nabc, 0.000, 10.000," ""/m/03fwl","/m/09x0r"""\n')
    assert list(audioset._read_list(Path("list.csv"))) == [("abc", ["/m/03fwl", "/m/09x0r"])]


def test_a_name_that_the_terminal_cannot_show_does_not_fail_the_command(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "ascii"))
    Path("in").mkdir()
    soundfile.write("in/a.wav", sweep(0.1), 16000)
    Path("in/café.wav").touch()
    avste("prepare", "audio", "in", "out", "--workers=1")
    sys.stdout.flush()
    assert rb"caf\xe9.wav" in shown.getvalue()


def test_a_bad_table_of_turns_costs_only_its_recording(capsys):
    Path("calls").mkdir()
    for name, question in (("bad", "well, how"), ("good", '"well, how"')):
        soundfile.write(f"calls/{name}.wav", np.stack([sweep(4)] * 2, 1), 16000)
        rows = f'user,0.5,1.5,{question}\nagent,2,3.5,"fine thank\nyou"\n'
        Path(f"calls/{name}.csv").write_text("role,start,end,text\n" + rows)
    avste("duplex", "data", "recordings=calls", "output=out", "workers=1")
    (clip,) = read_manifest("out/train.jsonl")
    assert [turn.text for turn in clip.turns] == ["well, how", "fine thank you"]
    assert "bad.csv, line 2" in capsys.readouterr().out
