class CreateOrders < ActiveRecord::Migration[6.1]
  def change
    create_table :orders do |t|
      t.text :note
    end
    create_table :items do |t|
      t.text :note
      t.references :order
    end
  end
end
