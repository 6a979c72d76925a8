from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.RunSQL("SELECT snowflake_adopt('shop_order', 'id')"),
        migrations.RunSQL("SELECT segment_adopt('shop_item', 'id')"),
    ]
