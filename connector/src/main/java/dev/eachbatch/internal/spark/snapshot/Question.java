package dev.eachbatch.internal.spark.snapshot;

/** What a task tells the driver when it asks for its snapshot. See {@link ActionSnapshots#ask}. */
record Question(int stage, int partition, boolean shared, int statements) {
  /** Spark's RPC cannot load a class that came with {@code --jars}. */
  int[] message() {
    return new int[] {stage, partition, shared ? 1 : 0, statements};
  }

  static Question of(int[] message) {
    return new Question(message[0], message[1], message[2] == 1, message[3]);
  }
}
