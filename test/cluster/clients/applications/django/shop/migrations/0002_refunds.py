from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_orders")]
    operations = [
        migrations.AlterField("Order", "note", models.TextField(db_index=True)),
        migrations.CreateModel("Refund", [
            ("id", models.BigAutoField(
                auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ("note", models.TextField()),
        ], options={"db_table": "refunds"}),
    ]
