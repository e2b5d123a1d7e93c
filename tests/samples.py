"""The tokens that this tokenizer version gives for a few messages: `make tokens` writes them."""

import json
import zlib
from pathlib import Path

from spamnb.mail.headers import Message
from spamnb.tokens import tokenizer
from tests.support import DEMO, tokens

HERE = Path(__file__).parent


def expected_path():
    return HERE / "tokens" / f"version-{tokenizer.VERSION}.json"


def sample_tokens():
    found = {}
    for path in sorted([*(DEMO / "unseen").iterdir(), *(HERE / "tokens").glob("*.eml")]):
        raw = path.read_bytes()
        keys = tokenizer.all_keys(tokenizer.tokenize(Message(raw))).values
        found[path.name] = {name: " | ".join(each) for name, each in tokens(raw).items()}
        found[path.name]["checksum of the keys"] = zlib.crc32(keys)
    return found


if __name__ == "__main__":
    with open(expected_path(), "x", encoding="utf-8") as file:  # a version's tokens never change
        json.dump(sample_tokens(), file, ensure_ascii=False, indent=1)
