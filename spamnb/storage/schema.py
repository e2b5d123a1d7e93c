"""The ledger's tables. docs/formats.md describes them."""

APPLICATION_ID = int.from_bytes(b"spnb")
FORMAT = 3
# The columns of `messages` and `observations` are the fields of Record and Observation, in order.
TABLES = {
    "state": "(generation INTEGER NOT NULL, sorts INTEGER NOT NULL, base BLOB NOT NULL)",
    "nonces": "(generation INTEGER PRIMARY KEY, nonce INTEGER NOT NULL)",
    "notes": "(name TEXT PRIMARY KEY, value INTEGER NOT NULL)",
    "roles": "(folder BLOB PRIMARY KEY, role TEXT NOT NULL)",
    "stores": "(address BLOB PRIMARY KEY)",
    "words": "(key INTEGER PRIMARY KEY, word BLOB NOT NULL)",
    "tokens": "(identity BLOB NOT NULL UNIQUE, sizes BLOB NOT NULL, keys BLOB NOT NULL)",
    "messages": """(
        identity BLOB PRIMARY KEY, label TEXT, basis INTEGER NOT NULL, added INTEGER NOT NULL,
        corrected INTEGER NOT NULL, acted REAL NOT NULL, verdict TEXT NOT NULL,
        is_deleted INTEGER NOT NULL, was_read INTEGER NOT NULL, delivered REAL NOT NULL,
        arrived INTEGER NOT NULL, tokenizer INTEGER NOT NULL, sender TEXT NOT NULL,
        recipients TEXT NOT NULL, thread INTEGER NOT NULL, topic INTEGER NOT NULL
    ) WITHOUT ROWID""",
    "observations": """(
        identity BLOB NOT NULL, kind INTEGER NOT NULL, folder BLOB NOT NULL, name BLOB NOT NULL,
        role TEXT NOT NULL, label TEXT NOT NULL, is_inbox INTEGER NOT NULL, flags INTEGER,
        signature TEXT NOT NULL, route INTEGER, delivered REAL NOT NULL,
        is_carried INTEGER NOT NULL, verdict TEXT NOT NULL, basis INTEGER NOT NULL,
        note TEXT NOT NULL, time REAL NOT NULL, until REAL
    )""",
}
STATEMENTS = (
    *(f"CREATE TABLE IF NOT EXISTS {name} {columns}" for name, columns in TABLES.items()),
    "CREATE INDEX of_messages ON observations (identity)",
    "CREATE INDEX in_folders ON observations (folder, kind, until, name)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
