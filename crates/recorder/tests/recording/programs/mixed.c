// The native half of Mixed.java. It works, and then calls back into Java.

// JNI's table of functions, as far as it is used here, so that this builds without a JDK's headers.
typedef const struct jni {
    void *before[113];
    void *(*GetStaticMethodID)(const struct jni **, void *, const char *, const char *);
    void *between[21];
    long (*CallStaticLongMethod)(const struct jni **, void *, void *, ...);
} *JNIEnv;

__attribute__((noinline)) static unsigned long in_c(unsigned long x) {
    for (int i = 0; i < 20000; i++) x = (x ^ x >> 29) * 0x9E3779B97F4A7C15 + 1;
    return x;
}

long Java_Mixed_throughC(JNIEnv *env, void *class, long x) {
    void *back = (*env)->GetStaticMethodID(env, class, "fromC", "(J)J");
    return (*env)->CallStaticLongMethod(env, class, back, in_c(x)) ^ 1;
}
