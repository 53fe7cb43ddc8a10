import java.util.concurrent.locks.LockSupport;

/** Starts a thread for each argument, with that name. */
public class Pool {
    public static void main(String[] names) {
        for (String name : names)
            new Thread(() -> {
                while (true)
                    LockSupport.park();
            }, name).start();
        System.out.println("ready");
    }
}
