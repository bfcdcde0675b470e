#!/usr/bin/env python3
"""Keeps a table of SQLite equal to a catalog, by following one member's change feed.

    python3 indexer.py http://127.0.0.1:5700 datasets index.db

Each page of changes is saved in one transaction with its cursor. So the indexer and its member can
be killed at any moment, and it goes on from where it was. Put your search engine in place of the
table; if that has no transactions, save the cursor after the records.
"""

import http.client
import json
import sqlite3
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus
from typing import Any

SCHEMA = """
    CREATE TABLE IF NOT EXISTS records (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS place (cursor TEXT NOT NULL, restarts INTEGER NOT NULL);
    INSERT INTO place SELECT '', 0 WHERE NOT EXISTS (SELECT * FROM place);
"""


def fetch(feed: str, cursor: str) -> dict[str, Any]:
    """The changes since a cursor. The member waits up to two seconds for one."""
    query = urllib.parse.urlencode({"since": cursor, "limit": 1000, "wait": "2s"})
    with urllib.request.urlopen(f"{feed}?{query}", timeout=30) as response:
        page: dict[str, Any] = json.load(response)
    return page


def save(index: sqlite3.Connection, page: dict[str, Any]) -> None:
    with index:
        for change in page["changes"]:
            if change["deleted"]:
                index.execute("DELETE FROM records WHERE id = ?", [change["id"]])
            else:
                row = [change["id"], json.dumps(change["record"])]
                index.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", row)
        index.execute("UPDATE place SET cursor = ?", [page["cursor"]])


def begin_again(index: sqlite3.Connection) -> None:
    """A feed from its start need not name the ids that were deleted, so the old rows go."""
    with index:
        index.execute("DELETE FROM records")
        index.execute("UPDATE place SET cursor = '', restarts = restarts + 1")


def follow(feed: str, index: sqlite3.Connection) -> None:
    while True:
        (cursor,) = index.execute("SELECT cursor FROM place").fetchone()
        try:
            save(index, fetch(feed, cursor))
        except urllib.error.HTTPError as error:
            why = error.read().decode().strip()
            if error.code == HTTPStatus.GONE:
                print(why, file=sys.stderr)
                begin_again(index)
            elif error.code == HTTPStatus.SERVICE_UNAVAILABLE:
                time.sleep(0.2)
            else:
                sys.exit(why)
        except (OSError, http.client.HTTPException):
            # The member is down, and the cursor will still be good when it is back.
            time.sleep(0.2)


def main(member: str, catalog: str, file: str) -> None:
    index = sqlite3.connect(file)
    index.executescript(SCHEMA)
    follow(f"{member}/v1/catalogs/{urllib.parse.quote(catalog, safe='')}/changes", index)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [member, catalog, file]:
            main(member, catalog, file)
        case _:
            sys.exit("usage: indexer.py URL CATALOG FILE")
