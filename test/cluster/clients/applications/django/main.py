"""The shop in Django. Its keys are serial columns before Django 4.1, and identities since."""

import io
import json
import os
import sys

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

settings.configure(
    INSTALLED_APPS=["shop"], USE_TZ=True, DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]},
    },
)
django.setup()
Order, Item, Refund = (apps.get_model("shop", name) for name in ("Order", "Item", "Refund"))


def manage(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def keys(objects):
    return {each.note: each.id for each in objects}


def migrate(number):
    manage("migrate", "shop", number.zfill(4))


def order(note):
    placed = Order.objects.create(note=note)
    return {"orders": keys([placed]), "items": keys([Item.objects.create(note=note, order=placed)])}


def order_all(*notes):
    orders = Order.objects.bulk_create(Order(note=note) for note in notes)
    items = Item.objects.bulk_create(Item(note=each.note, order=each) for each in orders)
    return {"orders": keys(orders), "items": keys(items)}


def refund_all(*notes):
    return {"refunds": keys(Refund.objects.bulk_create(Refund(note=note) for note in notes))}


def load_fixtures():
    manage("loaddata", "orders")


def reset():
    manage("flush", "--no-input")


def drift():
    """makemigrations compares the models with the migrations alone. inspectdb reads the tables."""
    changes = manage("makemigrations", "--dry-run").splitlines()
    return [line for line in changes if line != "No changes detected"] + [
        f"{table} has no automatic key" for table in ("orders", "items", "refunds")
        if "id = models.BigAutoField(primary_key=True)" not in manage("inspectdb", table)
    ]


for request in sys.stdin:
    command, *words = request.split()
    print(json.dumps(globals()[command](*words)), flush=True)
