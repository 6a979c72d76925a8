# The shop in ActiveRecord.

require "active_record"
require "active_record/fixtures"
require "json"
require "stringio"

CONFIG = { adapter: "postgresql", database: ENV.fetch("PGDATABASE") }.freeze
ActiveRecord::Base.establish_connection(CONFIG)
ActiveRecord::Migration.verbose = false

class Order < ActiveRecord::Base; end
class Refund < ActiveRecord::Base; end

class Item < ActiveRecord::Base
  belongs_to :order
end

class Shop
  def migrate(number)
    ActiveRecord::MigrationContext.new("db/migrate", schema_source.schema_migration).up(number.to_i)
    nil
  end

  def order(note)
    item = Item.create!(note: note, order: Order.new(note: note))
    { orders: { note => item.order.id }, items: { note => item.id } }
  end

  def order_all(*notes)
    orders = insert_all(Order, notes.map { |note| { note: note } })
    items = insert_all(Item, orders.map { |note, id| { note: note, order_id: id } })
    { orders: orders, items: items }
  end

  def refund_all(*notes)
    { refunds: insert_all(Refund, notes.map { |note| { note: note } }) }
  end

  def load_fixtures
    ActiveRecord::FixtureSet.create_fixtures("fixtures", %w[orders items])
    nil
  end

  def reset
    connection.truncate_tables("items", "orders")
    %w[items orders].each { |table| connection.reset_pk_sequence!(table) }
    nil
  end

  # The lines that a new schema.rb would add or remove.
  def drift
    dumped = statements(dump_schema)
    kept = statements(File.read("db/schema.rb"))
    (dumped - kept) + (kept - dumped)
  end

  def dump_schema
    ActiveRecord::SchemaDumper.dump(schema_source, StringIO.new).string
  end

  def load_schema(path = "db/schema.rb")
    load path
  end

  def dump_structure(path, *flags)
    ActiveRecord::Tasks::DatabaseTasks.structure_dump_flags = flags
    ActiveRecord::Tasks::DatabaseTasks.structure_dump(CONFIG, path)
    nil
  end

  def load_structure(path)
    ActiveRecord::Tasks::DatabaseTasks.structure_load_flags = ["--output=#{File::NULL}"]
    ActiveRecord::Tasks::DatabaseTasks.structure_load(CONFIG, path)
    nil
  end

  private

  def connection
    ActiveRecord::Base.connection
  end

  def schema_source
    ActiveRecord.version >= Gem::Version.new("7.2") ? connection.pool : connection
  end

  def insert_all(model, rows)
    rows.map { |row| row[:note] }.zip(model.insert_all!(rows).rows.flatten).to_h
  end

  # A dump also lists the database's extensions, whoever created them. Later releases add its
  # schemas, and their own number.
  def statements(schema)
    lines = schema.sub(/Schema\[.*?\]/, "Schema").lines.map(&:strip)
    lines.grep_v(/\A(#|enable_extension|create_schema|\z)/)
  end
end

$stdout.sync = true
$stdin.each_line { |request| puts JSON.generate(Shop.new.public_send(*request.split)) }
