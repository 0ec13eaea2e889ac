#!/bin/sh
# The JVM: javac, both compilers, the collector, and the faults that it uses as checks.
cat >Main.java <<'END'
import java.net.*;
import java.nio.channels.FileChannel;
import java.nio.file.*;
import java.util.*;
import java.util.stream.*;

public class Main {
    static void show(String name, Object value) { System.out.println("case " + name + ": " + value); }
    static int length(String text) { return text.length(); }
    static int descend(int depth) { return descend(depth + 1) + 1; }

    public static void main(String[] arguments) throws Exception {
        long sum = 0;
        for (int i = 0; i < 20_000_000; i++) {
            try { sum += length(i % 5_000_000 == 4_999_999 ? null : "text"); } catch (NullPointerException e) { sum--; }
        }
        show("null-checks", sum);
        try { descend(0); } catch (StackOverflowError e) { show("stack-overflow", "caught"); }
        show("threads", IntStream.range(0, 300_000).parallel().mapToObj(Integer::toString)
            .collect(Collectors.groupingByConcurrent(String::length, Collectors.counting())));
        System.gc();
        try (var file = FileChannel.open(Files.createFile(Path.of("data")), StandardOpenOption.READ, StandardOpenOption.WRITE)) {
            file.map(FileChannel.MapMode.READ_WRITE, 0, 4).put("text".getBytes());
            show("mapped-file", Files.readString(Path.of("data")));
        }
        try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
             var client = new Socket(server.getInetAddress(), server.getLocalPort())) {
            client.getOutputStream().write(42);
            show("socket", server.accept().getInputStream().read());
        }
        show("child", new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
END
exec java -XX:+UseG1GC -Xmx256m Main.java
