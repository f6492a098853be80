import jdk.jfr.Recording;

/** Computes, allocates, waits for a lock and collects, in a recording of two chunks or more. */
public class Shop {
    static final Object TILL = new Object();
    static volatile Object kept;
    static volatile long result;

    static void compute() {
        long hash = result;
        for (long i = 0; i < 150_000_000L; i++) hash = hash * 31 + (i ^ hash >>> 7);
        result = hash;
    }

    static void allocate() {
        for (int i = 0; i < 3000; i++) kept = new byte[50_000];
    }

    static void queue() {
        synchronized (TILL) {
            result++;
        }
    }

    static void contend() throws Exception {
        Thread customer = new Thread(Shop::queue, "customer é");
        synchronized (TILL) {
            customer.start();
            while (customer.getState() != Thread.State.BLOCKED) Thread.yield();
            compute();
        }
        customer.join();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 20_000; i++) kept = new byte[50_000];
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ExecutionSample").with("period", "10 ms");
            recording.enable("jdk.ObjectAllocationSample").with("throttle", "1000/s").withStackTrace();
            recording.enable("jdk.JavaMonitorEnter").with("threshold", "0 ms").withStackTrace();
            recording.enable("jdk.ThreadAllocationStatistics").with("period", "everyChunk");
            recording.enable("jdk.GCPhasePause");
            recording.enable("jdk.GarbageCollection");
            recording.enable("jdk.InitialEnvironmentVariable");
            recording.start();
            for (int round = 0; round < 2; round++) {
                allocate();
                contend();
                System.gc();
                // Starting another recording begins a new chunk.
                try (Recording other = new Recording()) {
                    other.start();
                }
            }
            recording.dump(java.nio.file.Path.of("shop.jfr"));
        }
    }
}
