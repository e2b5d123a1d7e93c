"""The ledger's tables. docs/formats.md describes them."""

APPLICATION_ID = int.from_bytes(b"spnb")
# A new ledger is made as an old one is migrated: by the statements of each later format.
_FORMAT_1 = (
    "CREATE TABLE state (generation INTEGER NOT NULL, sorts INTEGER NOT NULL, base BLOB NOT NULL)",
    """CREATE TABLE messages (
        identity BLOB PRIMARY KEY, label TEXT NOT NULL, added INTEGER NOT NULL,
        corrected INTEGER NOT NULL, arrived INTEGER NOT NULL, tokenizer INTEGER NOT NULL
    ) WITHOUT ROWID""",
    "CREATE TABLE tokens (identity BLOB NOT NULL UNIQUE, sizes BLOB NOT NULL, keys BLOB NOT NULL)",
    "CREATE TABLE words (key INTEGER PRIMARY KEY, word BLOB NOT NULL)",
    """CREATE TABLE copies (
        folder BLOB, name BLOB, signature TEXT NOT NULL, identity BLOB NOT NULL,
        label TEXT NOT NULL, PRIMARY KEY (folder, name)
    ) WITHOUT ROWID""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "INSERT INTO state VALUES (0, :sorts, x'')",
)
_FORMAT_2 = (
    "CREATE TABLE marks (generation INTEGER PRIMARY KEY, mark INTEGER NOT NULL)",
    "INSERT INTO marks SELECT generation, 0 FROM state",
    "ALTER TABLE messages ADD author INTEGER",
    "ALTER TABLE messages ADD verdict TEXT",
    "ALTER TABLE messages ADD delivered INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE messages ADD is_guess INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE verdicts (
        identity BLOB PRIMARY KEY, verdict TEXT NOT NULL, time INTEGER NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX old_verdicts ON verdicts (time)",
    "CREATE TABLE swept (folder BLOB, name BLOB, PRIMARY KEY (folder, name)) WITHOUT ROWID",
    "CREATE INDEX copies_of_messages ON copies (identity)",
    "CREATE TABLE roles (folder BLOB PRIMARY KEY, role TEXT NOT NULL)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value INTEGER NOT NULL)",
    """CREATE TABLE sent (
        key INTEGER, identity BLOB, is_own INTEGER, arrived INTEGER NOT NULL,
        added INTEGER NOT NULL, PRIMARY KEY (key, identity, is_own)
    ) WITHOUT ROWID""",
    "CREATE INDEX sent_messages ON sent (identity)",
    "ALTER TABLE copies ADD flags INTEGER",
    "ALTER TABLE copies ADD is_there INTEGER NOT NULL DEFAULT 1",
)
FORMATS = (_FORMAT_1, _FORMAT_2)
