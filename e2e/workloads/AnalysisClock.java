import com.sun.source.util.*;
import java.lang.management.ManagementFactory;

/** A plug-in for javac. It prints the percentage of its thread's CPU time that analysis has taken. */
public class AnalysisClock implements Plugin, TaskListener {
    private long analysis;

    public String getName() { return "AnalysisClock"; }

    public void init(JavacTask task, String... arguments) { task.addTaskListener(this); }

    public void started(TaskEvent event) {
        if (event.getKind() == TaskEvent.Kind.ANALYZE) analysis -= cpuTime();
    }

    public void finished(TaskEvent event) {
        if (event.getKind() == TaskEvent.Kind.ANALYZE) analysis += cpuTime();
        if (event.getKind() == TaskEvent.Kind.COMPILATION) System.out.println("analysis " + 100.0 * analysis / cpuTime());
    }

    private static long cpuTime() { return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime(); }
}
