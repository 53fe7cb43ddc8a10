import java.util.concurrent.CountDownLatch;
import java.util.function.IntConsumer;

/** Arguments: the native library, what to do, and how many rounds to warm up for. */
public class Stacks {
    static native void stop(int how, boolean isRecorded);

    static native int callBack(int how);

    static boolean record(int how) {
        if (how == 0)
            return false;
        for (StackTraceElement frame : new Throwable().getStackTrace())
            System.out.println("at " + frame.getClassName() + "." + frame.getMethodName() + " "
                               + frame.getFileName() + " " + frame.getLineNumber());
        return true;
    }

    static void leaf(int how) {
        stop(how, record(how));
    }

    static void inner(int how) {
        leaf(how);
    }

    static class Nested {
        void größe𝒳(int how) {
            callBack(how);
        }
    }

    static void descend(int depth, int how) {
        IntConsumer lambda = value -> new Nested().größe𝒳(value);
        if (depth > 0)
            descend(depth - 1, how);
        else
            lambda.accept(how);
    }

    static Thread locker(String name, Object first, Object second, CountDownLatch both) {
        Thread thread = new Thread(() -> {
            synchronized (first) {
                both.countDown();
                while (both.getCount() > 0)
                    Thread.yield();
                synchronized (second) {
                    System.exit(1);
                }
            }
        }, name);
        thread.start();
        return thread;
    }

    static void deadlock() throws InterruptedException {
        Object one = new Object(), other = new Object();
        CountDownLatch both = new CountDownLatch(2);
        Thread left = locker("left", one, other, both), right = locker("right", other, one, both);
        while (left.getState() != Thread.State.BLOCKED || right.getState() != Thread.State.BLOCKED)
            Thread.sleep(10);
        Thread.sleep(100);
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Thread.currentThread().setName("a long name, with λ and 𝒳");
        if (arguments[1].equals("deadlock"))
            deadlock();
        int how = arguments[1].equals("crash") ? 1 : 2;
        int depth = arguments[1].equals("deep") ? 1500 : 2;
        for (int left = Integer.parseInt(arguments[2]); left >= 0; left--)
            descend(depth, left == 0 ? how : 0);
    }
}
