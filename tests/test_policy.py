"""The one function from observations to a label, tested directly."""

import pytest

from spamnb.labels import Basis
from spamnb.mailboxes.mailbox import Flags
from spamnb.storage.observations import Kind, Observation
from spamnb.training import policy

ROLES = {"Inbox": "ham", "Archive": "ham", "Junk": "spam", "Trash": "trash", "Unsure": "unsure"}
LETTERS = {"r": Flags.SEEN, "j": Flags.JUNK, "n": Flags.NOT_JUNK}
NOW = 1e9


def history(story):
    """Each step between `>` lists where the copies lie then, or names a verdict, move or word.

    `Inbox:rn#2` is the second delivery, read and marked not junk. `-` is nowhere.
    """
    found, there = [], {}
    for step, words in enumerate(story.split(">")):
        time = NOW + step * 100
        match words.split():
            case ["judged", verdict]:
                found.append(Observation(b"", Kind.JUDGED, verdict=verdict, time=time))
            case ["filed"]:
                found.append(Observation(b"", Kind.FILED, role="spam", time=time))
            case ["told", label]:
                found.append(Observation(b"", Kind.TOLD, label=label, basis=Basis.TOLD, time=time))
            case ["swept", role]:
                place = found[list(there.values())[-1]].place
                found.append(Observation(b"", Kind.MOVED, *place, role, verdict=role, time=time))
            case copies:
                for gone in there.keys() - set(copies):
                    number = there.pop(gone)
                    found[number] = found[number]._replace(until=time)
                for copy in (each for each in copies if each not in (*there, "-")):
                    there[copy] = len(found)
                    found.append(seen(copy)._replace(time=time))
    return found


def seen(copy):
    copy, _, delivery = copy.partition("#")
    folder, _, letters = copy.partition(":")
    role, flags = ROLES[folder], sum(LETTERS[letter].value for letter in letters)
    label = role * (role in ("ham", "spam"))
    place = folder, delivery, role, label, folder == "Inbox", Flags(flags)
    number = int(delivery or 1)
    return Observation(b"", Kind.SEEN, *place, route=number, delivered=NOW - 10 + number)


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("Inbox", "ham presumed"),
        ("Inbox > Inbox:r", "ham kept"),
        ("Inbox:r > Inbox", "ham kept"),
        ("Archive", "ham kept"),
        ("Junk", "spam presumed"),
        ("Junk > Junk:r", "spam presumed"),
        ("Junk:r", "spam kept"),
        ("Junk:r Archive:r#2", "ham kept"),
        ("Junk Inbox#2", "spam presumed"),
        ("Junk > - > Inbox#2", "spam presumed"),
        ("Trash:r", "None none"),
        ("Inbox > Trash", "None none"),
        ("Inbox:r > Trash:r > -", "ham kept"),
        # Our own verdicts and moves.
        ("judged ham > Inbox", "None none"),
        ("judged ham > Inbox > Archive", "ham kept"),
        ("judged spam > Junk", "None none"),
        ("judged spam > Junk > Junk:r", "spam presumed"),
        ("judged spam > Inbox:r", "None none"),
        ("judged unsure > Inbox:r > Trash:r", "None none"),
        ("Inbox > swept spam > Junk", "None none"),
        ("Inbox:r > swept spam > - > Junk:r", "None none"),
        ("Inbox > swept spam > Inbox Junk > Junk", "None none"),
        ("Inbox > swept spam > Junk Inbox#2 > Inbox#2", "None none"),
        ("Inbox > swept spam > - > Inbox#2", "None none"),
        ("Inbox > swept spam > Inbox:r > Junk:r", "spam moved!"),
        ("Inbox > swept unsure > Unsure > Unsure:r > Trash:r", "None none"),
        # The user's moves.
        ("Inbox > Junk", "spam moved!"),
        ("Inbox > Inbox Junk > Junk", "spam moved!"),
        ("Junk > Trash > Inbox", "ham moved!"),
        ("Junk > Inbox > Trash > -", "ham moved!"),
        ("Inbox > swept spam > Archive", "ham moved!"),
        ("Inbox > swept spam > - > Inbox", "ham moved!"),
        ("Inbox > swept spam > Junk > Junk Inbox", "ham moved!"),
        ("Inbox > swept spam > Inbox Junk > Junk > Inbox", "ham moved!"),
        ("Inbox > swept unsure > - > Inbox", "ham moved!"),
        ("Inbox > swept unsure > Unsure > Junk", "spam moved!"),
        ("judged spam > filed > Inbox:r > -", "ham moved!"),
        ("judged spam > filed > Inbox > -", "None none"),
        # Marks.
        ("Inbox:n", "ham presumed"),
        ("judged unsure > Inbox > Inbox:n", "None none"),
        ("Inbox:n > swept spam > Junk:n", "None none"),
        ("Inbox > swept spam > Junk > Junk:n", "ham marked!"),
        ("Inbox:j", "spam presumed"),
        ("Inbox:rj", "spam marked"),
        ("Inbox:r > Inbox:rj", "spam marked!"),
        ("Inbox:rjn", "ham kept"),
        ("Inbox:rn > Junk:rn", "spam moved!"),
        ("Junk > Inbox > Inbox:j", "ham moved!"),
        # What the user says.
        ("Junk:r > told ham > Junk:r Junk#2", "ham told!"),
        ("told ham > Junk:rj", "ham told!"),
        ("told ham > Inbox > Junk", "spam moved!"),
        ("Inbox > told spam > Junk", "spam told!"),
        ("told ham > told spam", "spam told!"),
    ],
)
def test_a_history_gives_a_label_and_its_basis(story, expected):
    outcome = policy.label(history(story))
    assert f"{outcome.label} {outcome.basis!s}" + "!" * bool(outcome.corrected) == expected
