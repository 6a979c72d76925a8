# Uses both generators from ActiveRecord, and prints what it saw as JSON. The PG* variables apply.

require "active_record"
require "active_record/fixtures"
require "json"
require "stringio"
require "tempfile"

CONFIG = { adapter: "postgresql", database: ENV.fetch("PGDATABASE") }.freeze
ActiveRecord::Base.establish_connection(CONFIG)
ActiveRecord::Migration.verbose = false

class CreateShop < ActiveRecord::Migration[6.1]
  def up
    create_table :orders, id: :bigint, default: -> { "snowflake_id('twitter')" } do |t|
      t.text :note
    end
    create_table :items do |t|
      t.references :order
    end
    execute "SELECT segment_adopt('items', 'id')"
  end
end

class Order < ActiveRecord::Base; end
class Item < ActiveRecord::Base; end

def insert_one
  order = Order.create!
  { orders: [order.id], items: [Item.create!(order_id: order.id).id] }
end

def insert_many
  orders = Order.insert_all!([{ note: "bulk" }] * 100).rows.flatten
  items = Item.insert_all!(orders.map { |id| { order_id: id } }).rows.flatten
  { orders: orders, items: items }
end

def drop_tables
  %i[items orders].each { |name| ActiveRecord::Base.connection.drop_table(name, if_exists: true) }
end

CreateShop.migrate(:up)
seen = { single: insert_one, bulk: insert_many }
ActiveRecord::FixtureSet.create_fixtures(File.join(__dir__, "rails_fixtures"), %w[orders items])
seen[:after_fixtures] = insert_one
source = ActiveRecord::Base.connection
source = source.pool if ActiveRecord.version >= Gem::Version.new("7.2")
seen[:reflected] = ActiveRecord::SchemaDumper.dump(source, StringIO.new).string

Tempfile.create("structure.sql") do |file|
  ActiveRecord::Tasks::DatabaseTasks.structure_dump_flags = %w[--table=orders --table=items*]
  ActiveRecord::Tasks::DatabaseTasks.structure_dump(CONFIG, file.path)
  drop_tables
  ActiveRecord::Tasks::DatabaseTasks.structure_load(CONFIG, file.path)
end
seen[:after_reset] = insert_one

drop_tables
begin
  eval(seen[:reflected].gsub(/^ *create_schema .*/, "")) # from 7.1 on; they exist already
rescue ActiveRecord::StatementInvalid => e
  seen[:schema_rb_error] = e.message
end
puts JSON.generate(seen)
