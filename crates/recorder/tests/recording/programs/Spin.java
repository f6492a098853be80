public class Spin {
    static long spin(long steps) {
        long x = 1;
        for (long i = 0; i < steps; i++) x = (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L + 1;
        return x;
    }

    public static void main(String[] arguments) {
        long total = 0;
        for (int i = 0; i < 50000; i++) total += spin(10000 + i % 2);
        System.exit(total == 0 ? 1 : 0);
    }
}
