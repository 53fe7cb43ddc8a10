import java.util.HashMap;
import java.util.Map;

/** Works until its input ends. Each call of its own methods is named in a comment on its line. */
public class Busy extends Thread {
    static volatile boolean isDone;
    static volatile long sink;
    final Map<Integer, String> names = new HashMap<>();

    long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); // fibonacci
    }

    long remember(int key) {
        names.put(key % 5000, "name " + key);
        return names.size();
    }

    long copy(int size) {
        return new long[size].clone().length;
    }

    long fail(int n) {
        if (n % 3 == 0)
            throw new IllegalStateException();
        return n;
    }

    synchronized long recover(int n) {
        try {
            return fail(n); // fail
        } catch (IllegalStateException expected) {
            return copy(n % 2000); // copy
        }
    }

    long round(int n) {
        long sum = fibonacci(n % 12); // fibonacci
        sum += remember(n); // remember
        return sum + recover(n); // recover
    }

    @Override
    public void run() {
        for (int n = 0; !isDone; n = (n + 1) % 1000000)
            sink += round(n); // round
    }

    public static void main(String[] arguments) throws Exception {
        Busy worker = new Busy();
        worker.setName("worker");
        worker.start();
        while (sink == 0)
            Thread.sleep(1);
        System.out.println("ready");
        System.in.read();
        isDone = true;
        worker.join();
        System.out.println("unharmed");
    }
}
