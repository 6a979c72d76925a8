import static javax.persistence.GenerationType.SEQUENCE;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import javax.persistence.Entity;
import javax.persistence.GeneratedValue;
import javax.persistence.Id;
import javax.persistence.JoinColumn;
import javax.persistence.ManyToOne;
import javax.persistence.SequenceGenerator;
import javax.persistence.Table;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import org.hibernate.dialect.Dialect;
import org.hibernate.dialect.PostgreSQLDialect;
import org.hibernate.tool.hbm2ddl.DatabaseMetadata;

/** The shop in Hibernate. Each key comes from a sequence with JPA's default of 50 values a call. */
public class Shop {
    @Entity
    @Table(name = "orders")
    @SequenceGenerator(name = "orders", sequenceName = "orders_id_seq")
    public static class Order {
        @Id @GeneratedValue(generator = "orders", strategy = SEQUENCE) Long id;
        String note;
    }

    @Entity
    @Table(name = "items")
    @SequenceGenerator(name = "items", sequenceName = "items_id_seq")
    public static class Item {
        @Id @GeneratedValue(generator = "items", strategy = SEQUENCE) Long id;
        String note;
        @ManyToOne @JoinColumn(name = "order_id") Order order;
    }

    @Entity
    @Table(name = "refunds")
    @SequenceGenerator(name = "refunds", sequenceName = "refunds_id_seq")
    public static class Refund {
        @Id @GeneratedValue(generator = "refunds", strategy = SEQUENCE) Long id;
        String note;
    }

    private static final Dialect DIALECT = new PostgreSQLDialect();
    private SessionFactory factory = configuration(2).buildSessionFactory();

    private static Configuration configuration(int release) {
        Map<String, String> env = System.getenv();
        Configuration configuration = new Configuration()
            .setProperty("hibernate.dialect", DIALECT.getClass().getName())
            .setProperty("hibernate.connection.url",
                "jdbc:postgresql://127.0.0.1:" + env.get("PGPORT") + "/" + env.get("PGDATABASE"))
            .setProperty("hibernate.connection.username", env.get("PGUSER"))
            .setProperty("hibernate.jdbc.batch_size", "50")
            // The pooled optimizer, which is the default since Hibernate 5.
            .setProperty("hibernate.id.new_generator_mappings", "true")
            .setProperty("hibernate.id.optimizer.pooled.prefer_lo",
                String.valueOf("pooled-lo".equals(env.get("OPTIMIZER"))))
            .addAnnotatedClass(Order.class)
            .addAnnotatedClass(Item.class);
        return release == 1 ? configuration : configuration.addAnnotatedClass(Refund.class);
    }

    /** The statements that hbm2ddl's update would run. */
    private static List<String> changes(Session session, int release) throws Exception {
        DatabaseMetadata metadata = new DatabaseMetadata(session.connection(), DIALECT);
        return List.of(configuration(release).generateSchemaUpdateScript(DIALECT, metadata));
    }

    private static String order(Session session, List<String> notes) {
        List<String> orders = new ArrayList<>();
        List<String> items = new ArrayList<>();
        for (String note : notes) {
            Item item = new Item();
            item.order = new Order();
            item.note = item.order.note = note;
            orders.add(quoted(note) + ":" + session.save(item.order));
            items.add(quoted(note) + ":" + session.save(item));
        }
        return "{\"orders\":" + object(orders) + ",\"items\":" + object(items) + "}";
    }

    private static String refund(Session session, List<String> notes) {
        List<String> refunds = new ArrayList<>();
        for (String note : notes) {
            Refund refund = new Refund();
            refund.note = note;
            refunds.add(quoted(note) + ":" + session.save(refund));
        }
        return "{\"refunds\":" + object(refunds) + "}";
    }

    /** Runs the statements, and forgets the pools, which may no longer match their sequences. */
    private String execute(Session session, List<String> statements) throws Exception {
        for (String statement : statements) {
            session.connection().createStatement().execute(statement);
        }
        factory = configuration(2).buildSessionFactory();
        return "null";
    }

    private String answer(Session session, String command, List<String> words) throws Exception {
        return switch (command) {
            case "migrate" -> execute(session, changes(session, Integer.parseInt(words.get(0))));
            case "order", "order_all" -> order(session, words);
            case "refund_all" -> refund(session, words);
            // A pool is the values below the one that the sequence gives, hence the extra 1.
            case "load_fixtures" -> execute(session, List.of(
                "INSERT INTO orders (id, note) VALUES (5000, 'fixture')",
                "INSERT INTO items (id, note, order_id) VALUES (5000, 'fixture', 5000)",
                "SELECT setval('orders_id_seq', max(id) + 1) FROM orders",
                "SELECT setval('items_id_seq', max(id) + 1) FROM items"));
            case "reset" -> execute(session, List.of(
                "TRUNCATE orders, items",
                "ALTER SEQUENCE orders_id_seq RESTART",
                "ALTER SEQUENCE items_id_seq RESTART"));
            case "drift" -> changes(session, 2).stream()
                .map(Shop::quoted).collect(Collectors.joining(",", "[", "]"));
            default -> throw new IllegalArgumentException(command);
        };
    }

    private static String quoted(String text) {
        return '"' + text + '"';
    }

    private static String object(List<String> members) {
        return "{" + String.join(",", members) + "}";
    }

    public static void main(String[] arguments) throws Exception {
        Shop shop = new Shop();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String request; (request = requests.readLine()) != null;) {
            List<String> words = List.of(request.split(" "));
            Session session = shop.factory.openSession();
            session.beginTransaction();
            String answer = shop.answer(session, words.get(0), words.subList(1, words.size()));
            session.getTransaction().commit();
            session.close();
            System.out.println(answer);
        }
    }
}
