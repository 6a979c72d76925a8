"""Uses both generators from Django, and prints what it saw as JSON. The PG* variables apply."""

import io
import json
import os
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

settings.configure(
    INSTALLED_APPS=["shop"], USE_TZ=True,
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]},
    },
)
django.setup()
Order = apps.get_model("shop.Order")
Item = apps.get_model("shop.Item")


def manage(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def insert_one():
    order = Order.objects.create()
    return {"orders": [order.id], "items": [Item.objects.create(order=order).id]}


def insert_many():
    orders = Order.objects.bulk_create(Order() for _ in range(100))
    items = Item.objects.bulk_create(Item(order=order) for order in orders)
    return {"orders": [order.id for order in orders], "items": [item.id for item in items]}


manage("migrate")
seen = {"single": insert_one(), "bulk": insert_many()}
manage("loaddata", Path(__file__).with_name("django_fixture.json"))
seen["after_fixtures"] = insert_one()
seen["reflected"] = manage("inspectdb", "shop_order", "shop_item")
seen["pending_migrations"] = manage("makemigrations", "--dry-run")
manage("flush", "--no-input")
seen["after_reset"] = insert_one()
print(json.dumps(seen))
