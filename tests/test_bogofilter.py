"""`spamnb-bogofilter` beside the real one, on the command lines that mail clients send."""

import re
import subprocess

import pytest

from tests.support import HAM, SPAM, SPAMNB, demo_mail, program, put, records

OURS = SPAMNB + "-bogofilter"
NUMBER = re.compile(rb"\d(?:\.\d+)?e-\d+|(?<=[ =])[01](?:\.\d+)?(?![.\d])")


def call(command, *arguments, stdin=b""):
    done = subprocess.run([*command, *map(str, arguments)], input=stdin, capture_output=True)
    return done.returncode, done.stdout


def test_both_answer_alike(home):
    ham, spam = (
        [put(home, f"{name}/{number} x", raw) for number, raw in enumerate(messages)]
        for name, messages in zip(("ham", "spam"), demo_mail(), strict=True)
    )

    def lines(paths):
        return "".join(f"{path}\n" for path in paths).encode()

    good, bad = ham[0].read_bytes(), spam[0].read_bytes()
    conversation = [
        (["-n", "-b"], lines(ham)),
        (["-s", "-b"], lines(spam)),
        (["-T", "-b"], lines([ham[0], spam[0]])),
        (["-T", "-b"], lines([spam[0], ham[0]])),
        (["--unicode=yes"], good),
        (["--unicode=yes"], bad),
        (["-I", spam[0]], b""),
        (["-T"], good),
        (["--register-spam", "--unicode=yes"], SPAM),
        (["-Sn", "-I", put(home, "a", HAM)], b""),
        (["-N", "-s", "-I", put(home, "b", SPAM + b"x\n")], b""),
        (["-n", "-S", "-I", ham[1]], b""),
    ]
    real = [program("bogofilter"), "-C", "-d", home / "words"]
    for arguments, stdin in conversation:
        ours, theirs = (call(command, *arguments, stdin=stdin) for command in ([OURS], real))
        assert (ours[0], NUMBER.sub(b"N", ours[1])) == (theirs[0], NUMBER.sub(b"N", theirs[1])), (
            arguments
        )
    for raw in (good, bad):
        ours, theirs = (
            call(command, "-p", "-e", stdin=b"X-Bogosity: Forged\n" + raw)
            for command in ([OURS], real)
        )
        headers = [re.search(rb"X-Bogosity.*\n", out)[0] for _code, out in (ours, theirs)]
        assert len({NUMBER.sub(b"N", header) for header in headers}) == 1
        assert (ours[0], ours[1].replace(headers[0], b"")) == (theirs[0], raw)
    assert call([OURS], "-V")[1].splitlines()[0] == call(real, "-V")[1].splitlines()[0]
    assert len(records(home / ".local/share/spamnb/model.npz")) == 59


def test_claws_gets_each_answer_before_it_sends_the_next_path(model, home):
    with subprocess.Popen(
        [OURS, "-T", "-b"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for path, letter in (
            (put(home, "a", SPAM), b"S"),
            ("gone", b"U"),
            (put(home, "b", HAM), b"H"),
        ):
            process.stdin.write(f"{path}\n".encode())
            assert process.stdout.read(4096).split()[:2] == [str(path).encode(), letter]
        process.stdin.close()
    assert process.returncode <= 2


def test_an_untrained_model_is_unsure():
    assert call([OURS], stdin=SPAM) == (2, b"")
    assert call([OURS], "-p", "-e", stdin=SPAM)[1].startswith(b"X-Bogosity: Unsure")


@pytest.mark.parametrize("flag", ["-u", "-d", "--user-config-file"])
def test_other_flags_are_refused_by_name(flag):
    done = subprocess.run([OURS, flag], input=SPAM, capture_output=True)
    assert done.returncode == 3 and flag.encode() in done.stderr
