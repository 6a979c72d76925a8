ActiveRecord::Schema.define(version: 2) do
  create_table "items", force: :cascade do |t|
    t.text "note"
    t.bigint "order_id"
    t.index ["order_id"], name: "index_items_on_order_id"
  end

  create_table "orders", force: :cascade do |t|
    t.text "note"
    t.index ["note"], name: "index_orders_on_note"
  end

  create_table "refunds", force: :cascade do |t|
    t.text "note"
  end
end
