"""Opening a model for use, with the site model that it names."""

import os

from spamnb.bayes.model import Model
from spamnb.errors import ModelError
from spamnb.labels import SPAM_CLASSES
from spamnb.mail.content import Content
from spamnb.mail.headers import Message
from spamnb.storage import model_file
from spamnb.storage.model_file import Trained
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import WORD_FIELDS
from spamnb.tokens.spelling import Speller
from spamnb.tokens.tokenizer import Tokens
from spamnb.tokens.view import View


def open_model(path: str) -> Trained:
    """Read a model, or say how to get it back."""
    try:
        return model_file.read(path)
    except model_file.MissingModelError:
        if os.path.exists(model_file.ledger_beside(path)):
            raise ModelError(f"no model at {path}", "run `spamnb rebuild`") from None
        raise


def sorts(model: Model) -> bool:
    """Tell a model whose classes are folders from a spam model."""
    return model.classes != SPAM_CLASSES


def require_kind(path: str, *, is_sorting: bool, wanted: bool) -> None:
    """Refuse to use a sorting model as a spam model, or the reverse."""
    if is_sorting and not wanted:
        raise ModelError(f"{path} is a sorting model, not a spam model; give another --model")
    if wanted and not is_sorting:
        remedy = "give --model a file made by `spamnb train --folders`"
        raise ModelError(f"{path} is a spam model, not a sorting model; {remedy}")


def open_site(path: str) -> Trained:
    """Read a site model."""
    try:
        site = model_file.read(path)
    except ModelError as error:
        remedy = "restore it, or run `spamnb train --no-base`"
        raise ModelError(f"site model: {error.cause}", remedy) from None
    if sorts(site.model):
        raise ModelError(f"site model: {path} is a sorting model; give --base a spam model")
    return site


def site_if_usable(base: str) -> Trained | None:
    """Return the site model. Mail is still classified without it; `status` names the fault."""
    try:
        return open_site(base) if base else None
    except ModelError:
        return None


class Reading:
    """A message's tokens as one model reads them."""

    def __init__(
        self, message: Message, content: Content, speller: Speller, earlier: Tokens | None = None
    ) -> None:
        self.message, self._speller = message, speller
        self.recovered: dict[bytes, bytes] = {}
        self.view = View(message.headers, content, speller.for_message(self.recovered))
        self.tokens = tokenizer.tokens_of(self.view, earlier)
        self.keys = tokenizer.all_keys(self.tokens)

    def of(self, content: Content) -> "Reading":
        """Read the same message with other content."""
        return Reading(self.message, content, self._speller, self.tokens)


def speller_for(own: Trained, site: Trained | None = None) -> Speller:
    """Return a speller that uses the words of whichever model has seen more mail."""
    models = [own.model, site.model] if site else [own.model]

    def has_counts(word: bytes) -> bool:
        keys = [tokenizer.keys_of([word], field)[0] for field in WORD_FIELDS]
        return any(any(model.table.counts_of(key)) for model in models for key in keys)

    larger = site if site and sum(site.model.messages) > sum(own.model.messages) else own
    return Speller(larger.vocabulary, sum(larger.model.messages), has_counts)
