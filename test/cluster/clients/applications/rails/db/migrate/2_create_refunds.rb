class CreateRefunds < ActiveRecord::Migration[6.1]
  def change
    add_index :orders, :note
    create_table :refunds do |t|
      t.text :note
    end
  end
end
