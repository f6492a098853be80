import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.LongUnaryOperator;

/** Runs the part that its argument names, until the file `stop` exists. */
public class Mixed {
    static volatile long sink;
    static final long[] FROM = new long[512], TO = new long[512];

    interface Shape { long area(long x); }
    static class Circle implements Shape { public long area(long x) { return circle(x); } }
    static class Square implements Shape { public long area(long x) { return square(x); } }
    static class Star implements Shape { public long area(long x) { return star(x); } }
    static final Shape[] SHAPES = {new Circle(), new Square(), new Star()};
    static final RuntimeException FAILURE = new RuntimeException();

    static long circle(long x) { return x * 31 + 1; }
    static long square(long x) { return x ^ x >>> 7; }
    static long star(long x) { return x % 1009 == 0 ? copy(x) : x + new long[(int) x & 15].length; }
    static long copy(long x) {
        System.arraycopy(FROM, 0, TO, 0, 256 + ((int) x & 255));
        if ((x & 63) == 0) throw FAILURE;
        return x + System.nanoTime();
    }

    /** Tiny methods, so that samples fall in prologues, epilogues, adapters and stubs. */
    static void calls() {
        long x = 1;
        for (int i = 0; i < 30000; i++) {
            try {
                x = SHAPES[i % 3].area(x);
            } catch (RuntimeException failure) {
                x++;
            }
        }
        sink = x;
    }

    static long spin(long x) {
        for (long i = 0; i < 20000; i++) x = (x ^ x >>> 29) * 0x9E3779B97F4A7C15L + 1; // The hot line.
        return x;
    }

    static long deep(int depth) { return depth == 0 ? rounds() : deep(depth - 1) + 1; }
    static long rounds() {
        for (int i = 0; i < 2000; i++) sink = spin(sink);
        return 0;
    }

    static native long throughC(long x);
    static long fromC(long x) { return spin(x); }
    static void jni() {
        LongUnaryOperator lambda = x -> throughC(x);
        sink = lambda.applyAsLong(sink);
    }

    static void sleeps() throws Exception { Thread.sleep(100); }
    static void reads() throws Exception { Pipe.open().source().read(ByteBuffer.allocate(1)); }
    static synchronized void enters() {}

    static synchronized void waits() throws Exception {
        new Thread(Mixed::enters, "a thread with a long name").start();
        new Thread(() -> { try { reads(); } catch (Exception e) {} }).start();
        Files.createFile(Path.of("ready"));
        while (true) sleeps();
    }

    static void virtual() throws Exception {
        Method create = Executors.class.getMethod("newVirtualThreadPerTaskExecutor");
        ((ExecutorService) create.invoke(null)).submit(() -> rounds()).get();
    }

    static Object[] list;
    static void collects() {
        list = null;
        for (int i = 0; i < 200000; i++) list = new Object[] {list};
        for (int i = 0; i < 5; i++) System.gc();
    }

    /** Two classes of one shape, which take each other's memory in turn. */
    public static class Left implements Runnable { public void run() { while (!isOver()) for (int i = 0; i < 300; i++) left(); } }
    public static class Rite implements Runnable { public void run() { while (!isOver()) for (int i = 0; i < 300; i++) rite(); } }
    static boolean hurries, hasRun;
    public static boolean isOver() { return hurries ? !(hasRun = !hasRun) : new java.io.File("next").delete(); }
    public static void left() { sink = spin(sink); }
    public static void rite() { sink = spin(sink); }

    static void unloads(String name) throws Exception {
        byte[] code = Files.readAllBytes(Path.of(name + ".class"));
        new ClassLoader() {
            Runnable load() throws Exception {
                return (Runnable) defineClass(name, code, 0, code.length).getConstructor().newInstance();
            }
        }.load().run();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("jni")) System.load(Path.of("libmixed.so").toAbsolutePath().toString());
        if (arguments[0].equals("collects")) Thread.currentThread().setName("a thread that makes garbage");
        hurries = arguments[0].equals("swaps");
        for (int round = 0; !Files.exists(Path.of("stop")); round++) {
            switch (arguments[0]) {
                case "calls": for (int i = 0; i < 50; i++) calls(); break;
                case "deep": deep(3000); break;
                case "jni": for (int i = 0; i < 500; i++) jni(); break;
                case "waits": waits(); break;
                case "collects": collects(); break;
                case "virtual": virtual(); break;
                default: unloads(round % 2 == 0 ? "Mixed$Left" : "Mixed$Rite"); System.gc();
            }
        }
    }
}
