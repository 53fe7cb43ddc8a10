/** Calls one native method of codec.c, whose stream was never opened. */
public class Codec {
    static native int compress(long stream, int size);
    static native int decompress(long stream, int size);
    static native int reset(long stream, int size);
    static native int ratio(long stream, int size);
    static native int setLevel(long stream, int level);
    static native int setDictionary(long stream, int size);

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Codec.class.getDeclaredMethod(arguments[1], long.class, int.class)
            .invoke(null, 0L, arguments[2].length());
    }
}
