/** Catches faults that the JVM turns into exceptions. Given a library, it then crashes in it. */
public class Faults {
    static native void crash();

    static int length(int[] array) {
        return array.length;
    }

    static int recurse() {
        return recurse() + 1;
    }

    public static void main(String[] arguments) {
        int caught = 0;
        for (int i = 1; i <= 100000; i++) {
            try {
                length(i % 10000 == 0 ? null : new int[1]);
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        try {
            recurse();
        } catch (StackOverflowError expected) {
            caught++;
        }
        System.out.println("caught " + caught);
        if (arguments.length > 0) {
            System.load(arguments[0]);
            crash();
        }
    }
}
