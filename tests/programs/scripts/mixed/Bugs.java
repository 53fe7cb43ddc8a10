// Bugs CALLER HOW LIBRARY
import java.lang.reflect.Field;
import sun.misc.Unsafe;

public class Bugs {
    static Unsafe unsafe;

    static native int store();

    static void checkout(boolean inLibrary) {
        if (inLibrary) store(); else unsafe.putInt(0, 1);
    }

    static void refund(boolean inLibrary) {
        if (inLibrary) store(); else unsafe.putInt(0, 1);
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        System.load(arguments[2]);
        boolean inLibrary = arguments[1].equals("library");
        if (arguments[0].equals("checkout")) checkout(inLibrary); else refund(inLibrary);
    }
}
