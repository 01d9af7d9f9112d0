import pytest

from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages

MIDNIGHT = 1706572800  # 2024-01-30
NOON = MIDNIGHT + 12 * 3600


def test_ubuntu_log_across_midnight(samples):
    messages = list(read_messages(samples / "irc.log"))
    assert [(m["id"], m["speaker"], m["speaker_name"], m["kind"], m["time"], m["reply_to"]) for m in messages] == [
        ("0", "ana", None, "message", 86280, None),
        ("1", "", None, "system", None, []),
        ("2", "bo", None, "message", 86340, None),
        ("3", "cy", None, "message", 86460, None),
        ("4", "ana", "Ana", "message", 86520, None),
    ]
    assert {message["reply_source"] for message in messages} == {None}


@pytest.mark.parametrize("log_name", ["x.raw.txt", "x.ascii.txt", "x.log", "x.txt"])
def test_annotations_give_links(samples, read, tmp_path, log_name):
    (tmp_path / "x.annotation.txt").write_text("1 1 -\n2 2 -\n2 4 - \n4 0 -\n")
    messages = read((samples / "irc.log").read_bytes(), log_name)
    assert [(message["reply_to"], message["reply_source"]) for message in messages] == [
        (None, None),
        ([], "given"),
        ([], "given"),
        (None, None),
        (["0", "2"], "given"),
    ]
    assert list(read_messages(tmp_path)) == list(read_messages(sorted(tmp_path.iterdir()))) == messages


def test_a_folder_gives_each_log_once(read, tmp_path):
    for name in ("x.raw.txt", "x.ascii.txt", "x.tok.txt"):
        read(f"[10:00] <ana> {name}", name)
    assert [message["text"] for message in read_messages(tmp_path)] == ["x.raw.txt"]


def test_a_bad_annotation_names_its_line(read, tmp_path):
    (tmp_path / "x.annotation.txt").write_text("0 0 -\nzero one\n")
    with pytest.raises(ChatError, match="x.annotation.txt, line 2"):
        read("[10:00] <ana> hi", "x.log")


@pytest.mark.parametrize(
    ("name", "log"),
    [
        (
            "irssi.log",
            "--- Log opened Mon Jan 29 23:00:00 2024\n--- Day changed Tue Jan 30 2024\n"
            "12:00 -!- bo [~b@x] has joined #help\n12:00 <@ana> hi <bo>\n12:01 < bo> yes\n12:01  * bo waves\n",
        ),
        (
            "help.weechatlog",
            "2024-01-30 12:00:00.000000Z\t-->\tbo (~b@x) has joined #help\n2024-01-30 12:00:00.000000Z\t@ana\thi <bo>\n"
            "2024-01-30 12:01:00\tbo\tyes\n2024-01-30 12:01:00\t *\tbo waves\n"
            "2024-01-30 12:02:00\t****  End of log  ****",
        ),
        (
            "2024-01-30.log",
            "[12:00:00] *** Joins: bo (~b@x)\n[12:00:00] <ana> hi <bo>\n[12:01:00] -bo- yes\n[12:01:00] * bo waves\n",
        ),
        (
            "2024/01/30/#help.txt",
            "=== bo is now known as bo\n[12:00] <ana> hi <bo>\n[12:01] <bo> yes\n[12:01]  * bo waves\n",
        ),
    ],
)
def test_clients(read, name, log):
    spoken = [(m["speaker"], m["text"], m["time"]) for m in read(log, name) if m["kind"] == "message"]
    assert spoken == [("ana", "hi <bo>", NOON), ("bo", "yes", NOON + 60), ("bo", "waves", NOON + 60)]


@pytest.mark.parametrize(
    "start",
    [
        "[2024-01-30 12:00:00] ",
        "2024-01-30T13:00:00+01:00 ",
        "ubuntu 2024-01-30 [12:00] ",
        "#help 2024-01-30 12:00 ",
        "[30/01/2024 12:00 PM] ",
        "30.01.2024 12:00 ",
        "[Tue Jan 30 12:00:00 2024] ",
        "30 Jan 2024 12:00 ",
        "1706616000 ",
    ],
)
def test_other_stamps(read, start):
    (message,) = read(f"{start}<ana>\thi: there")
    assert (message["speaker"], message["text"], message["time"]) == ("ana", "hi: there", NOON)


def test_a_clock_with_dots(read):
    assert read("[12.30] <ana> hi")[0]["time"] == 45000


def test_a_date_in_another_language_still_keeps_the_gaps(read):
    messages = read("janv. 30 23:59:00 <ana> hi\njanv. 31 00:01:00 <bo> yes\n")
    assert [(message["speaker"], message["time"]) for message in messages] == [("ana", 86340), ("bo", 86460)]


@pytest.mark.parametrize("date", ["", "2024-01-30 "])
@pytest.mark.parametrize(
    ("clocks", "minutes"),
    [("11:59 12:59 01:01", [60, 2]), ("11:59 00:01", [2]), ("11:50 01:00 13:00", [790, 720]), ("10:01 10:00", [-1])],
)
def test_gaps_on_12_and_24_hour_clocks(read, date, clocks, minutes):
    times = [message["time"] for message in read("".join(f"{date}[{clock}] <a> x\n" for clock in clocks.split()))]
    assert [(later - earlier) / 60 for earlier, later in zip(times, times[1:], strict=False)] == minutes


def test_odd_characters_shift_no_line_number(read, capsys):
    log = "[10:00] <\x0304ana\x03> \x02\x1dbig\x0f a\u2028b\n\nrubbish\n[10:01] <bo> café ".encode() + "é\n".encode()
    assert [(m["id"], m["speaker"], m["text"]) for m in read(log)] == [
        ("0", "ana", "big a\u2028b"),
        ("2", "", "rubbish"),
        ("3", "bo", "café é"),
    ]
    summary = capsys.readouterr().err
    assert "no known shape kept as system lines: 1" in summary


def test_another_encoding_can_be_named(read):
    assert read("[10:00] <ana> привет".encode("cp1251"), encoding="cp1251")[0]["text"] == "привет"
