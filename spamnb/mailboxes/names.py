"""What a folder's name says about the mail in it."""

import re
import unicodedata
from collections.abc import Sequence

from spamnb.labels import Role

CONTROL_FILE = re.compile(
    r"""[.,\#].* | dovecot[.-].* | courier.* | subscriptions | maildirfolder | maildirsize
      | table_of_contents | filterlog\.html | cmds | index
      | .*\.(msf|dat|index|idx|json|plist|sqlite|lock|toc|summary|cmeta|emlxpart|npz|ledger)""",
    re.IGNORECASE | re.VERBOSE,
)


def _key(name: str) -> str:
    """Reduce a name to its letters, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


def _names(text: str) -> frozenset[str]:
    return frozenset(map(_key, text.split(",")))


_INBOX = _names(
    """inbox, Posteingang, Boîte de réception, Bandeja de entrada, Входящие,
    收件箱, 收件匣, 受信トレイ, 受信箱"""
)
_HAM = _INBOX | _names("ham, easy ham, hard ham, not spam, non-spam, no spam, not junk")
_SPAM = _names(
    """junk, spam, junk e-mail, junk mail, spam mail, spam e-mail, bulk mail, junkbox, spambox,
    Spamverdacht, Unerwünscht, Unerwuenscht, Unerwünschte E-Mail, Unerwünschte Werbung, Spamordner,
    Courrier indésirable, Courriers indésirables, Indésirable, Indésirables, Éléments indésirables,
    Pourriel, Pourriels, Correo no deseado, Correo electrónico no deseado, No deseado, No deseados,
    Correo basura, Спам, Нежелательная почта, Нежелательные, Нежелательные сообщения,
    垃圾邮件, 垃圾郵件, 垃圾信件, 垃圾信件匣, 垃圾箱, 迷惑メール, 迷惑メールフォルダ, スパム"""
)
_SENT = _names(
    """sent, sent items, sent mail, sent messages, Gesendet, Gesendete Elemente,
    Gesendete Objekte, Gesendete Nachrichten, Envoyés, Éléments envoyés,
    Messages envoyés, Enviado, Enviados, Elementos enviados, Mensajes enviados,
    Отправленные, 已发送, 已发送邮件, 已发邮件, 寄件備份,
    已傳送, 送信済み, 送信済みアイテム, 送信済みメール, 送信済みトレイ"""
)
_SKIP = _names(
    """trash, bin, deleted, deleted items, deleted messages, deleted mail, wastebasket,
    expunged, draft, drafts, postponed, templates, outbox, unsent messages, unsure,
    maybe spam, probably spam, quarantine, virtual, all, all mail, all messages,
    all mail including spam and trash, Papierkorb, Gelöscht, Gelöschte Elemente,
    Gelöschte Objekte, Gelöschte Nachrichten, Entwürfe, Entwuerfe, Entwurf, Vorlagen,
    Postausgang, Quarantäne, Alle Nachrichten, Alle E-Mails, Corbeille,
    Éléments supprimés, Messages supprimés, Brouillons, Modèles, Boîte d'envoi,
    Quarantaine, Tous les messages, Papelera, Eliminados, Elementos eliminados,
    Borradores, Plantillas, Bandeja de salida, Cuarentena, Todos los mensajes, Корзина,
    Удаленные, Черновики, Шаблоны, Исходящие, Карантин, Вся почта, 已删除, 已删除邮件, 已刪除,
    已刪除郵件, 刪除的郵件, 废件箱, 废纸篓, 回收站, 垃圾桶, 草稿, 草稿箱,
    草稿夹, 发件箱, 寄件匣, 隔离, 隔离区, 所有邮件, 全部郵件, ゴミ箱,
    ごみ箱, 削除済みアイテム, 削除済み, 下書き, 送信トレイ, 隔離, すべてのメール"""
)
# Beside Spam, these hold only views such as Important and Starred, in whatever language.
_GMAIL = ("[gmail]", "[google mail]")
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_CONTAINER = re.compile(r"(\.(sbd|mbox|mbx))?(\.(gz|bz2|xz|zst|lz4))?$", re.IGNORECASE)
_NUMBERED = re.compile(r"(?<=[a-z])[-_ ]?\d+$")


def decode(name: str) -> str:
    """Decode IMAP's modified UTF-7."""

    def unshift(match: re.Match[str]) -> str:
        shifted = f"+{match[1].replace(',', '/')}-".encode()
        return shifted.decode("utf-7", "replace") if match[1] else "&"

    return _SHIFTED.sub(unshift, name)


def levels(file_name: str) -> list[str]:
    """Return the folder levels that one file name stands for: ".A.B" is two."""
    is_nested = file_name.lower().startswith((".", "inbox.", *_GMAIL))
    stem = file_name if file_name.startswith(".") else _CONTAINER.sub("", file_name, count=1)
    return [decode(level) for level in (stem.split(".") if is_nested else [stem]) if level]


def role_of(path: Sequence[str]) -> Role | None:
    """Return the role that a folder's own name or an ancestor's gives it, if any."""
    keys = {_key(_NUMBERED.sub("", level.lower())) for level in path}
    if keys & _SKIP:
        return Role.SKIP
    if keys & _SENT:
        return Role.SENT
    if keys & _SPAM:
        return Role.SPAM
    if any(level.lower() in _GMAIL for level in path):
        return Role.SKIP
    return Role.HAM if keys & _HAM else None


def is_inbox(path: Sequence[str]) -> bool:
    """Tell whether these levels, counted from the top of a store, name its Inbox."""
    return not path or _key(path[-1]) in _INBOX
