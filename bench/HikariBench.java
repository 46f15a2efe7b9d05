import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.sql.DataSource;

/**
 * Runs cases of BenchmarkAcquire on HikariCP, and prints Go benchmark lines.
 * Its arguments are the window in milliseconds and then the names of the cases.
 */
public final class HikariBench {
    private static final Pattern CASE = Pattern.compile("Acquire/workers=(\\d+)/conns=(\\d+)/yield=(yes|no)");
    private static final int LEADING = 0, MEASURING = 1, OVER = 2;
    private static volatile int phase;

    public static void main(String[] args) throws Exception {
        long window = Long.parseLong(args[0]);
        List<String> cases = List.of(args).subList(1, args.length);
        // The compiler needs a free core at first, and must then see every case's paths.
        measure("Acquire/workers=1/conns=32/yield=no", 1000);
        for (String name : cases) {
            measure(name, 100);
        }
        for (String name : cases) {
            System.out.printf(Locale.ROOT, "Benchmark%s/pool=hikari-%d 1 %.2f ns/op%n",
                name, Runtime.getRuntime().availableProcessors(), measure(name, window));
        }
    }

    /** Returns the window's nanoseconds divided by the operations that ended in it. */
    private static double measure(String name, long window) throws Exception {
        Matcher parts = CASE.matcher(name);
        if (!parts.matches()) {
            throw new IllegalArgumentException("not a case of BenchmarkAcquire: " + name);
        }
        int workers = Integer.parseInt(parts.group(1));
        boolean yields = parts.group(3).equals("yes");
        ExecutorService threads = Executors.newFixedThreadPool(workers);
        try (HikariDataSource pool = open(Integer.parseInt(parts.group(2)))) {
            phase = LEADING;
            CountDownLatch start = new CountDownLatch(1);
            List<Future<Long>> counts = new ArrayList<>();
            for (int i = 0; i < workers; i++) {
                counts.add(threads.submit(() -> {
                    start.await();
                    return work(pool, yields);
                }));
            }
            start.countDown();
            Thread.sleep(100);

            long opened = System.nanoTime();
            phase = MEASURING;
            Thread.sleep(window);
            phase = OVER;
            double elapsed = System.nanoTime() - opened;
            long ops = 0;
            for (Future<Long> count : counts) {
                ops += count.get();
            }
            return elapsed / ops;
        } finally {
            threads.shutdown();
        }
    }

    private static long work(DataSource pool, boolean yields) throws SQLException {
        for (long count = 0; ; ) {
            Connection conn = pool.getConnection();
            if (yields) {
                Thread.yield();
            }
            conn.close();
            int now = phase;
            if (now == OVER) {
                return count;
            }
            count += now == MEASURING ? 1 : 0;
        }
    }

    /** Returns a pool with all its connections open. */
    private static HikariDataSource open(int conns) throws SQLException {
        HikariConfig config = new HikariConfig();
        config.setDataSource(stub(DataSource.class));
        config.setMaximumPoolSize(conns);
        config.setMaxLifetime(0);
        HikariDataSource pool = new HikariDataSource(config);
        List<Connection> held = new ArrayList<>();
        while (held.size() < conns) {
            held.add(pool.getConnection());
        }
        for (Connection conn : held) {
            conn.close();
        }
        return pool;
    }

    /** Returns an object that does nothing. The pool's fast path calls only a void method of it. */
    private static <T> T stub(Class<T> type) {
        return type.cast(Proxy.newProxyInstance(HikariBench.class.getClassLoader(), new Class<?>[] {type}, (self, method, arguments) -> {
            Class<?> result = method.getReturnType();
            if (result == void.class) {
                return null;
            } else if (result == boolean.class) {
                return !method.getName().equals("isReadOnly");
            } else if (result == int.class) {
                return 0;
            }
            return result == Connection.class ? stub(Connection.class) : null;
        }));
    }
}
