"""A shop that charges through the outbox, with no onceward code: `app.py ORDER:CENTS...`."""

import os
import sys
from urllib.parse import urlencode

import psycopg
from psycopg.types.json import Jsonb

API_URL = os.environ.get("API_URL", "https://api.stripe.com")
FORM = Jsonb({"Content-Type": "application/x-www-form-urlencoded"})


def check_out(db: psycopg.Connection, order: int, cents: int) -> None:
    charge = urlencode({"amount": cents, "currency": "usd", "source": "tok_visa"})
    with db.transaction():
        db.execute("INSERT INTO orders VALUES (%s, %s) ON CONFLICT DO NOTHING", [order, cents])
        db.execute(
            "SELECT onceward_queue(name => %s, url => %s, body => %s, headers => %s)",
            [f"charge/{order}", f"{API_URL}/v1/charges", charge, FORM],
        )


if __name__ == "__main__":
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
        for argument in sys.argv[1:]:
            check_out(connection, *map(int, argument.split(":")))
