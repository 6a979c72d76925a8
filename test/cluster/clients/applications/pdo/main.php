<?php
// The shop in PDO. lastInsertId() reads lastval(), and with a sequence's name currval().

final class Shop
{
    private const KEYS = [
        "items: BY DEFAULT",
        "orders: nextval('orders_id_seq'::regclass)",
        "refunds: ALWAYS",
    ];

    private PDO $db;
    private int $release = 0;

    public function __construct()
    {
        $this->db = new PDO("pgsql:");
    }

    public function migrate(int $number): void
    {
        while ($this->release < $number) {
            $this->db->exec(file_get_contents("migrations/" . ++$this->release . ".sql"));
        }
    }

    public function order(string $note): array
    {
        $this->db->prepare("INSERT INTO orders (note) VALUES (?)")->execute([$note]);
        $order = $this->db->lastInsertId();
        $this->db->prepare("INSERT INTO items (note, order_id) VALUES (?, ?)")
            ->execute([$note, $order]);
        return ["orders" => [$note => $order], "items" => [$note => $this->db->lastInsertId()]];
    }

    // Prepares its statements once, and asks for an order's key after the item has drawn its own.
    public function order_all(string ...$notes): array
    {
        $addOrder = $this->db->prepare("INSERT INTO orders (note) VALUES (?)");
        $addItem = $this->db->prepare(
            "INSERT INTO items (note, order_id) VALUES (?, currval('orders_id_seq'))");
        $this->db->beginTransaction();
        foreach ($notes as $note) {
            $addOrder->execute([$note]);
            $addItem->execute([$note]);
            $keys["orders"][$note] = $this->db->lastInsertId("orders_id_seq");
            $keys["items"][$note] = $this->db->lastInsertId("items_id_seq");
        }
        $this->db->commit();
        return $keys;
    }

    // After a COPY, lastInsertId() is the key of its last row.
    public function refund_all(string ...$notes): array
    {
        $this->db->pgsqlCopyFromArray("refunds", $notes, "\t", "\\\\N", "note");
        $last = [end($notes) => $this->db->lastInsertId()];
        $all = $this->db->query("SELECT note, id FROM refunds")->fetchAll(PDO::FETCH_KEY_PAIR);
        return ["refunds" => $last + $all];
    }

    public function load_fixtures(): void
    {
        $this->db->exec("INSERT INTO orders VALUES (5000, 'fixture')");
        $this->db->exec("INSERT INTO items VALUES (5000, 'fixture', 5000)");
        foreach (["orders", "items"] as $table) {
            $this->db->exec(
                "SELECT setval(pg_get_serial_sequence('$table', 'id'), max(id)) FROM $table");
        }
    }

    public function reset(): void
    {
        $this->db->exec("TRUNCATE orders, items RESTART IDENTITY");
    }

    // PDO has no schema tool, so this looks for keys that are no longer as the migrations say.
    public function drift(): array
    {
        $found = $this->db->query(
            "SELECT concat(table_name, ': ', column_default, identity_generation)
             FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'id'"
        )->fetchAll(PDO::FETCH_COLUMN);
        return array_values(array_diff(self::KEYS, $found));
    }
}

$shop = new Shop();
while ($request = fgets(STDIN)) {
    $words = explode(" ", trim($request));
    $command = array_shift($words);
    echo json_encode($shop->$command(...$words)), "\n";
}
