"""Schemas of the usual size and shape are bound without force, and can be migrated further."""

import subprocess
import sys

# Django's own applications have integer keys, and their tables for many-to-many fields bigint ones.
DJANGO = """
import os, sys, django
from django.conf import settings
from django.core.management import call_command
settings.configure(
    INSTALLED_APPS=[f"django.contrib.{name}" for name in sys.argv[1:]],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField", SECRET_KEY="test",
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}})
django.setup()
call_command("migrate", verbosity=0)
"""
RAILS = """
require "active_record"
ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV["PGDATABASE"])
ActiveRecord::Schema.define do
  create_table(:users, if_not_exists: true) { |t| t.integer :sign_in_count, :posts_count }
  ARGV.each do |name|
    create_table name do |t|
      t.references :user, foreign_key: true
      t.references :parent
      t.references :record, polymorphic: true
      t.integer :status, index: true
      t.integer :lock_version, :position, :comments_count, :price_cents, :version
      t.timestamps
    end
  end
end
"""


def migrate(database, *command):
    login = {"PGUSER": database.name, "PGDATABASE": database.name}
    subprocess.run(command, env={**database.server.environment(), **login}, check=True)


def tables_with(database, generator):
    return set(database.admin.column(
        "SELECT tbl::text FROM snowflake_keys() WHERE generator = %s", [generator]))


def test_django_s_own_applications_need_no_force(database):
    installed = ["auth", "contenttypes", "admin", "sessions", "sites", "redirects"]
    migrate(database, sys.executable, "-c", DJANGO, *installed)
    database.bind_all("snowflake")
    wide = {"auth_group_permissions", "auth_user_groups", "auth_user_user_permissions",
            "django_migrations"}
    assert tables_with(database, "snowflake") == wide

    migrate(database, sys.executable, "-c", DJANGO, *installed, "flatpages")
    assert tables_with(database, "snowflake") == wide | {"django_flatpage_sites"}


def test_rails_tables_with_enums_counters_and_polymorphic_references_need_no_force(database):
    tables = ["posts", "comments", "tags", "orders", "items", "invoices", "plans", "teams", "roles"]
    migrate(database, "ruby", "-e", RAILS, *tables)
    database.bind_all("snowflake")
    assert tables_with(database, "snowflake") == {"users", *tables}

    migrate(database, "ruby", "-e", RAILS, "refunds")
    assert tables_with(database, "snowflake") == {"users", "refunds", *tables}
